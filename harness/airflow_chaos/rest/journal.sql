-- Notes every change of state inside the transaction that makes it, so that none can be missed.
-- Rows go through jsonb because their columns differ between Airflow versions.
CREATE SCHEMA IF NOT EXISTS chaos;

CREATE TABLE IF NOT EXISTS chaos.journal (
    id bigserial,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    entry jsonb NOT NULL
);

CREATE OR REPLACE FUNCTION chaos.note(entry jsonb) RETURNS void LANGUAGE sql AS $$
    INSERT INTO chaos.journal (entry) VALUES (entry);
    SELECT pg_notify('chaos', '');
$$;

CREATE OR REPLACE FUNCTION chaos.note_task() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    now_is jsonb := to_jsonb(NEW);
    was jsonb := coalesce(to_jsonb(OLD), '{}');
BEGIN
    IF now_is -> 'state' IS DISTINCT FROM was -> 'state'
        OR now_is -> 'working_set' IS DISTINCT FROM was -> 'working_set'
        OR (now_is ->> 'retry_at' IS NOT NULL AND was ->> 'retry_at' IS NULL)
    THEN
        PERFORM chaos.note(jsonb_build_object(
            'dag', NEW.dag_id, 'run_id', NEW.run_id, 'task', NEW.task_id,
            'map_index', coalesce(now_is -> 'region_index', now_is -> 'map_index'),
            'number', NEW.try_number, 'state', coalesce(NEW.state, 'none'),
            'archived', now_is -> 'working_set' IS NOT DISTINCT FROM 'null',
            'ended', extract(epoch FROM NEW.end_date),
            'retry_at', extract(epoch FROM (now_is ->> 'retry_at')::timestamptz),
            'policy_wait', now_is -> 'retry_delay_override'));
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION chaos.note_run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state IS DISTINCT FROM OLD.state THEN
        PERFORM chaos.note(jsonb_build_object(
            'dag', NEW.dag_id, 'run_id', NEW.run_id, 'state', NEW.state,
            'date', coalesce(to_jsonb(NEW) -> 'logical_date', to_jsonb(NEW) -> 'execution_date')));
    -- The scheduler has looked at a run in which something waits. If it starts nothing, time can be skipped.
    ELSIF NEW.last_scheduling_decision IS DISTINCT FROM OLD.last_scheduling_decision AND EXISTS (
        SELECT FROM task_instance
        WHERE dag_id = NEW.dag_id AND run_id = NEW.run_id AND state IN ('up_for_retry', 'up_for_reschedule')
    ) THEN
        PERFORM chaos.note(jsonb_build_object(
            'dag', NEW.dag_id, 'run_id', NEW.run_id, 'looked', extract(epoch FROM NEW.last_scheduling_decision)));
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER chaos_task AFTER INSERT OR UPDATE ON task_instance
    FOR EACH ROW EXECUTE FUNCTION chaos.note_task();
CREATE OR REPLACE TRIGGER chaos_run AFTER INSERT OR UPDATE ON dag_run
    FOR EACH ROW EXECUTE FUNCTION chaos.note_run();

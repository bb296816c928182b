"""DAGs as the REST API describes them. It leaves out max_retry_delay, retry policies, callbacks and fail_fast."""

from datetime import UTC, datetime, timedelta
from graphlib import TopologicalSorter

from pydantic import TypeAdapter

from airflow_chaos.dagspec import DagSpec, Interval, TaskSpec
from airflow_chaos.stack.attach.api import Json

_TEARDOWN_RULE = "all_done_setup_success"


def describe_dag(details: Json, tasks: list[Json], fail_fast: bool | None) -> DagSpec:
    """`fail_fast` is what chaos.yaml says of it."""
    by_id = {task["task_id"]: task for task in tasks}
    upstream: dict[str, list[str]] = {name: [] for name in sorted(by_id)}
    for name in upstream:
        for following in by_id[name]["downstream_task_ids"] or ():
            upstream[following].append(name)
    teardowns = {name for name, task in by_id.items() if task["trigger_rule"] == _TEARDOWN_RULE}
    starts = [moment(it["start_date"]) for it in (details, *tasks)]
    forbids_fail_fast = any(task["trigger_rule"] not in ("all_success", _TEARDOWN_RULE) for task in tasks)
    return DagSpec(
        id=details["dag_id"],
        file=details.get("relative_fileloc") or details.get("fileloc") or "",
        tasks={
            name: _describe_task(by_id[name], upstream[name], teardowns)
            for name in TopologicalSorter(upstream).static_order()
        },
        start_date=min(filter(None, starts), default=None),
        end_date=moment(details.get("end_date")),
        dagrun_timeout=_seconds(details.get("dag_run_timeout")),
        max_active_runs=details.get("max_active_runs") or 16,
        fail_fast=False if forbids_fail_fast else fail_fast,
    )


def _describe_task(task: Json, upstream: list[str], teardowns: set[str]) -> TaskSpec:
    backoff = task["retry_exponential_backoff"]
    return TaskSpec(
        operator=task.get("operator_name") or "",
        upstream=tuple(upstream),
        trigger_rule=task["trigger_rule"] or "all_success",
        retries=int(task["retries"] or 0),
        retry_delay=_seconds(task["retry_delay"]) or 0,
        backoff=2 if backoff is True else backoff or 0,
        execution_timeout=_seconds(task["execution_timeout"]),
        mapped=bool(task["is_mapped"]),
        depends_on_past=task["depends_on_past"],
        # Setups are not named. Taking every task before a teardown for one only makes the checks more lenient.
        is_setup=not teardowns.isdisjoint(task["downstream_task_ids"] or ()),
        is_teardown=task["task_id"] in teardowns,
        pool=task["pool"] or "default_pool",
    )


def schedule_of(details: Json) -> str | None:
    """In words, if anything but a request starts its runs."""
    scheduled = details.get("timetable_summary") or details.get("schedule_interval")
    described = details.get("timetable_description") or ""
    return described or "a timetable" if scheduled or (described and not described.startswith("Never")) else None


def interval_at(details: Json, dag: DagSpec, date: datetime | None) -> Interval:
    """No timetable can be asked, so every interval is as long as that of the next scheduled run."""
    start, end = (moment(details.get(f"next_dagrun_data_interval_{side}")) for side in ("start", "end"))
    length = end - start if start and end else timedelta()
    if date is None:
        now = datetime.now(UTC)
        date = start - length if start and length else now.replace(hour=0, minute=0, second=0, microsecond=0)
        date = min(max(date, dag.start_date or date), dag.end_date or now, now)
    return Interval(logical_date=date, start=date, end=date + length)


def moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text).astimezone(UTC) if text else None


def _seconds(duration: Json | str | None) -> float | None:
    if isinstance(duration, dict):
        return timedelta(duration["days"], duration["seconds"], duration["microseconds"]).total_seconds()
    return TypeAdapter(timedelta).validate_python(duration).total_seconds() if duration else None

"""Airflow DAGs that are safe to retry, so that whatever goes wrong under a fault is Airflow's own doing."""

import time
from datetime import UTC, datetime, timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook

try:
    from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
    from airflow.sdk import DAG, BaseOperator, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task
    from airflow.models import BaseOperator
    from airflow.triggers.temporal import TimeDeltaTrigger

WORK_SECONDS = 2  # several heartbeats, once the harness has shortened Airflow's timers


def alert(context):
    print(f"{context['ti'].task_id} has failed a try")


def mark(step):
    PostgresHook("warehouse").run(
        [
            "CREATE TABLE IF NOT EXISTS probe_steps (step text PRIMARY KEY)",
            f"INSERT INTO probe_steps VALUES ('{step}') ON CONFLICT DO NOTHING",
        ]
    )


@task
def work():
    mark("work began")
    time.sleep(WORK_SECONDS)
    mark("work ended")


@task
def finish():
    mark("finished")


class Wait(BaseOperator):
    def execute(self, context):
        self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=WORK_SECONDS)), method_name="resume")

    def resume(self, context, event=None):
        mark("resumed")


def probe(dag_id):
    retrying = {"retries": 2, "retry_delay": timedelta(minutes=5)}
    alerts = {"on_retry_callback": alert, "on_failure_callback": alert}
    return DAG(dag_id, schedule=None, start_date=datetime(2025, 1, 1, tzinfo=UTC), default_args=retrying | alerts)


with probe("platform_probe"):
    work() >> finish()

with probe("platform_deferral"):
    Wait(task_id="wait") >> finish()

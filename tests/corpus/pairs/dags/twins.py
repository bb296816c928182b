"""Each defect is a pair of DAGs with the same tasks: NAME_unsafe and NAME_repaired."""

from datetime import datetime, timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook

try:
    from airflow.sdk import DAG, Variable, task
except ImportError:
    from airflow import DAG
    from airflow.decorators import task
    from airflow.models import Variable

__all__ = ["Variable", "task"]

APPEND = "INSERT INTO facts (id, amount) SELECT * FROM source"
UPSERT = "INSERT INTO keyed SELECT * FROM source ON CONFLICT DO NOTHING"


def hook():
    return PostgresHook(postgres_conn_id="warehouse")


def pair(retries=1):
    """Calls the function once inside each DAG, with whether it is the repaired one."""

    def make(add_tasks):
        for suffix in ("unsafe", "repaired"):
            defaults = {"retries": retries, "retry_delay": timedelta(minutes=5)}
            name = f"{add_tasks.__name__}_{suffix}"
            with DAG(name, schedule="@daily", start_date=datetime(2026, 1, 1), default_args=defaults):
                add_tasks(suffix == "repaired")

    return make

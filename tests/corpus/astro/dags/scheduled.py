"""Safe Airflow DAGs, with much of what production DAGs have around them."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, Variable, task, task_group
from include.helpers.loading import USUAL, load

with DAG(
    "cron",
    schedule="0 0 * * *",
    catchup=True,
    max_active_runs=1,
    params={"table": "facts"},
    template_searchpath="/usr/local/airflow/include/sql",
    **USUAL,
):
    wait = SqlSensor(task_id="wait", conn_id="shop", sql="SELECT count(*) FROM source", mode="reschedule")
    wait >> SQLExecuteQueryOperator(task_id="load", conn_id="shop", sql="load_day.sql", depends_on_past=True)

with DAG("branches", **USUAL):

    @task.branch
    def choose():
        return "parts.load_0"

    @task_group
    def parts():
        for part in range(int(Variable.get("parts"))):
            task(load, task_id=f"load_{part}", pool="loads")([part])

    choose() >> parts()


def alert(context):
    PostgresHook("marts").run("INSERT INTO alerts VALUES (%s)", parameters=[context["ti"].task_id])


with DAG("alerts", **USUAL):
    task(load, on_retry_callback=alert)([1])

with DAG("pages", **USUAL):
    task(load, retries=0, on_failure_callback=alert)([1]) >> SQLExecuteQueryOperator(
        task_id="page", conn_id="marts", sql="INSERT INTO alerts VALUES ('any')", trigger_rule="one_failed"
    )

with DAG("fail_fast", fail_fast=True, **USUAL):
    task(load, task_id="fragile", retries=0)([1])
    SQLExecuteQueryOperator(task_id="slow", conn_id="shop", sql="SELECT pg_sleep(0.5)")

with DAG("idle", **USUAL):
    SQLExecuteQueryOperator(task_id="look", conn_id="shop", sql="SELECT 1")

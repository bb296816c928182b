"""The steps that the example pipelines share."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task

RETRY_TWICE = {"retries": 2, "retry_delay": timedelta(minutes=5)}
UPSERT = """
INSERT INTO orders (order_id, day, customer, amount) VALUES (%s, %s, %s, %s)
ON CONFLICT (order_id, day) DO UPDATE SET customer = excluded.customer, amount = excluded.amount
"""


def daily(dag_id, **options):
    return DAG(dag_id, schedule="@daily", start_date=datetime(2026, 1, 1, tzinfo=UTC), catchup=False, **options)


@task
def extract():
    return [list(row) for row in PostgresHook("warehouse").get_records("SELECT * FROM shop_orders ORDER BY 1")]


@task
def transform(orders, ds=None):
    return [[order_id, ds, customer, cents / 100] for order_id, customer, cents in orders]


def in_one_transaction(*steps):
    """Each step is a statement, or a statement and the rows to run it for."""
    with closing(PostgresHook("warehouse").get_conn()) as connection, connection.cursor() as cursor:
        for step in steps:
            if isinstance(step, str):
                cursor.execute(step)
            else:
                cursor.executemany(*step)
        connection.commit()


def upsert(rows):
    in_one_transaction((UPSERT, rows))


def pipeline(load=upsert, **load_options):
    """extract >> transform >> load"""
    return task(load, task_id="load", **load_options)(transform(extract()))

"""A project whose DAGs each insert 50 rows, unsafely, through another kind of client."""

import json

from support.command import write_files

DAGS = """
import io, os, time
from datetime import datetime, timedelta
import psycopg, psycopg2
from airflow.sdk import DAG, task

INSERT = "INSERT INTO rows SELECT n, %s FROM generate_series(1, 50) AS n"

def simple():
    with psycopg2.connect(os.environ["DSN"]) as connection:
        connection.cursor().execute(INSERT, ["x"])

def extended():
    with psycopg.connect(os.environ["DSN"]) as connection:
        connection.execute(INSERT, ["x"])

def autocommit():
    with psycopg.connect(os.environ["DSN"], autocommit=True) as connection:
        connection.execute(INSERT, ["x"])

def copy():
    with psycopg2.connect(os.environ["DSN"]) as connection:
        lines = "".join(f"{n}\\t{'x' * 400_000}\\n" for n in range(1, 51))
        connection.cursor().copy_expert("COPY rows FROM STDIN", io.StringIO(lines))

def two_commits():
    with psycopg.connect(os.environ["DSN"], autocommit=True) as connection:
        connection.execute("DELETE FROM rows; " + INSERT % "'x'")
        connection.execute("INSERT INTO audit VALUES (1)")

for load in (simple, extended, autocommit, copy, two_commits):
    with DAG(load.__name__, start_date=datetime(2026, 1, 1)):
        task(load, task_id="load", retries=2, retry_delay=timedelta(minutes=5))()
"""


def write_project(folder, scenarios, config="", files=None):
    """`scenarios` maps names to their keys."""
    base = "env: {DSN: '${WAREHOUSE_URL}'}\nwarehouse: {setup: schema.sql}\n"
    return write_files(
        folder,
        {
            "chaos.yaml": base + config,
            "schema.sql": "CREATE TABLE rows (n int, note text); CREATE TABLE audit (n int);",
            "dags/loads.py": DAGS,
            **{
                f"scenarios/{number:03}.yaml": json.dumps({"name": name, **keys})
                for number, (name, keys) in enumerate(scenarios.items())
            },
            **(files or {}),
        },
    )


def fault(kind, point, duration=None, target="warehouse", at=None, **settings):
    at = {"task": "load", "point": point, **(at or {})}
    return {kind: target, "at": at, **({"for": duration} if duration else {}), **settings}

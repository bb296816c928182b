"""Airflow DAGs that write through other clients."""

import os

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from twins import APPEND, hook, pair, task


@pair()
def operator(repaired):
    SQLExecuteQueryOperator(task_id="load", conn_id="warehouse", sql="sql/load.sql", params={"repaired": repaired})


@pair()
def alchemy(repaired):
    @task
    def load():
        from sqlalchemy import text

        with hook().get_sqlalchemy_engine().begin() as connection:
            connection.execute(text(f"DELETE FROM facts WHERE {repaired}"))
            connection.execute(text(APPEND))

    load()


@pair()
def dataframe(repaired):
    @task
    def load():
        import pandas

        frame = pandas.DataFrame({"id": range(20), "at": pandas.Timestamp.now()})
        frame.to_sql("frame", hook().get_sqlalchemy_engine(), if_exists="replace" if repaired else "append")

    load()


@pair()
def env_dsn(repaired):
    @task
    def load():
        import psycopg2

        connection = psycopg2.connect(os.environ["SHOP_DATABASE_URL"])
        connection.autocommit = True
        connection.cursor().execute(f"DELETE FROM facts WHERE {repaired}; {APPEND}")

    load()


@pair()
def hard_coded(repaired):
    @task
    def load():
        import psycopg

        with psycopg.connect("postgresql://etl:etl@localhost:54329/warehouse") as connection:
            connection.execute(f"DELETE FROM facts WHERE {repaired}")
            connection.cursor().executemany("INSERT INTO facts (id) VALUES (%s)", [(n,) for n in range(20)])

    load()


@pair()
def psql(repaired):
    @task.bash
    def load():
        return f'psql "$SHOP_DATABASE_URL" -v ON_ERROR_STOP=1 -c "DELETE FROM facts WHERE {repaired}" -c "{APPEND}"'

    load()

from datetime import datetime

from airflow.providers.postgres.hooks.postgres import PostgresHook

MARTS = "marts"
USUAL = {"start_date": datetime(2026, 1, 1), "default_args": {"retries": 1}}


def load(ids, replace=True):
    steps = ["DELETE FROM facts WHERE id = ANY(%(ids)s)"] * replace + ["INSERT INTO facts SELECT unnest(%(ids)s)"]
    PostgresHook(MARTS).run(steps, parameters={"ids": list(ids)})

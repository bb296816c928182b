"""An Airflow DAG that loads safely, and variants of it that differ in how they retry."""

from datetime import timedelta

from orders_pipeline import RETRY_TWICE, daily, extract, pipeline, task, transform, upsert

BACKOFF = {"retries": 3, "retry_delay": timedelta(seconds=30), "retry_exponential_backoff": True}

with daily("nightly_orders"):
    pipeline(**RETRY_TWICE)

with daily("nightly_orders_no_retries"):
    pipeline(retries=0)

with daily("nightly_orders_backoff"):
    pipeline(**BACKOFF)

with daily("nightly_orders_capped_backoff"):
    pipeline(**BACKOFF, max_retry_delay=timedelta(seconds=60))

with daily("nightly_orders_default_args", default_args={"retries": 1, "retry_delay": timedelta(minutes=1)}):
    task(upsert, task_id="load", retries=3)(transform(extract()))

with daily("nightly_orders_with_bug"):

    def load_misspelt(rows):
        upsert([row["order_id"] for row in rows])  # the rows are lists

    @task
    def publish():
        print("The orders are ready")

    pipeline(load_misspelt, **RETRY_TWICE) >> publish()

"""What the examples of idempotency share."""

import os
from pathlib import Path

from orders_pipeline import RETRY_TWICE, daily, task


def one_step(dag_id, task_id="export", **options):
    """Makes a daily DAG of one function."""

    def make(function):
        with daily(dag_id) as dag:
            task(function, task_id=task_id, **RETRY_TWICE, **options)()
        return dag

    return make


def orders(ds):
    return [[number, ds, f"customer {number % 7 + 1}", 5 + number / 4] for number in range(1, 101)]


def as_csv(ds):
    return "".join(",".join(map(str, row)) + "\n" for row in [["order_id", "day", "customer", "amount"], *orders(ds)])


def export_path(ds):
    path = Path(os.environ.get("CHAOS_WORKDIR", "."), "exports", f"day={ds}", "orders.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path

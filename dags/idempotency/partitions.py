"""Airflow DAGs that make room for a day's orders. The first two take the other days with them."""

import shutil

from idempotency.steps import as_csv, export_path, one_step, orders
from orders_pipeline import in_one_transaction

INSERT = "INSERT INTO order_facts VALUES (%s, %s, %s, %s)"


@one_step("partition_by_emptying_folder")
def by_emptying_folder(ds):
    shutil.rmtree(export_path(ds).parent.parent)
    export_path(ds).write_text(as_csv(ds))


@one_step("partition_by_truncating", "load")
def by_truncating(ds):
    in_one_transaction("TRUNCATE order_facts", (INSERT, orders(ds)))


@one_step("partition_by_day", "load")
def by_day(ds):
    """The running total changes on every run, as it should."""
    in_one_transaction(
        ("DELETE FROM order_facts WHERE day = %s", [[ds]]),
        (INSERT, orders(ds)),
        "UPDATE customer_totals AS t SET n = (SELECT count(*) FROM order_facts WHERE customer = t.customer)",
    )

"""One Airflow DAG for each way to load a day's orders. The first two are unsafe to retry."""

from orders_pipeline import RETRY_TWICE, daily, in_one_transaction, pipeline

INSERT = "INSERT INTO order_facts (order_id, day, customer, amount) VALUES (%s, %s, %s, %s)"


def plain_insert(rows):
    in_one_transaction((INSERT, rows))


def increment(rows):
    in_one_transaction(("UPDATE customer_totals SET n = n + 1 WHERE customer = %s", [row[2:3] for row in rows]))


def merge(rows):
    in_one_transaction(
        "CREATE TEMP TABLE incoming (LIKE order_facts) ON COMMIT DROP",
        ("INSERT INTO incoming VALUES (%s, %s, %s, %s)", rows),
        """
        MERGE INTO order_facts AS old USING incoming AS new ON (old.order_id, old.day) = (new.order_id, new.day)
        WHEN MATCHED THEN UPDATE SET customer = new.customer, amount = new.amount
        WHEN NOT MATCHED THEN INSERT VALUES (new.order_id, new.day, new.customer, new.amount)
        """,
    )


def replace_partition(rows, ds=None):
    in_one_transaction(("DELETE FROM order_facts WHERE day = %s", [[ds]]), (INSERT, rows))


with daily("orders_plain_insert"):
    pipeline(plain_insert, **RETRY_TWICE)

with daily("orders_increment"):
    pipeline(increment, **RETRY_TWICE)

with daily("orders_merge"):
    pipeline(merge, **RETRY_TWICE)

with daily("orders_replace_partition"):
    pipeline(replace_partition, **RETRY_TWICE)

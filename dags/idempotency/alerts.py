"""Airflow DAGs that page someone when a load fails. The first also pages for a load that recovers."""

import requests
from idempotency.steps import one_step, orders
from orders_pipeline import upsert


def page(context):
    requests.post("https://pager.example.com/alerts", json={"failed": context["ti"].task_id}, timeout=60)


def note_retry(context):
    print(f"{context['ti'].task_id} will be tried again")


@one_step("alert_from_task", "load")
def from_task(ds, ti):
    try:
        upsert(orders(ds))
    except Exception:
        page({"ti": ti})
        raise


@one_step("alert_from_callback", "load", on_failure_callback=page, on_retry_callback=note_retry)
def from_callback(ds):
    upsert(orders(ds))

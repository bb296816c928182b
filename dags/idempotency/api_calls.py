"""Airflow DAGs that create an invoice through an HTTP API. The first two can create it twice."""

from uuid import uuid4

from airflow.providers.http.hooks.http import HttpHook
from idempotency.steps import one_step


def create_invoice(ds, headers=None):
    HttpHook("POST", "billing").run("/invoices", json={"day": ds, "cents": 4200}, headers=headers)


@one_step("invoice_with_no_key", "bill")
def with_no_key(ds):
    create_invoice(ds)


@one_step("invoice_with_random_key", "bill")
def with_random_key(ds):
    create_invoice(ds, {"Idempotency-Key": str(uuid4())})


@one_step("invoice_with_stable_key", "bill")
def with_stable_key(ds):
    create_invoice(ds, {"Idempotency-Key": f"invoice-{ds}"})


@one_step("invoice_after_looking", "bill")
def after_looking(ds):
    if not HttpHook("GET", "billing").run("/invoices", data={"day": ds}).json():
        create_invoice(ds)

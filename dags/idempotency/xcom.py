"""Airflow DAGs that hand their orders to the next task. The first puts them in the metadata database."""

import os

from idempotency.steps import as_csv, export_path, one_step


@one_step("xcom_with_data")
def with_data(ds):
    return as_csv(ds) * 30


@one_step("xcom_with_address")
def with_address(ds):
    staging = export_path(ds).with_suffix(".tmp")
    staging.write_text(as_csv(ds))
    os.replace(staging, export_path(ds))
    return str(export_path(ds))

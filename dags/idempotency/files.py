"""Airflow DAGs that export a day's orders to a file. The first three are unsafe to run twice."""

import os
from pathlib import Path

from idempotency.steps import as_csv, export_path, one_step


@one_step("export_by_appending")
def by_appending(ds):
    with export_path(ds).open("a") as file:
        file.write(as_csv(ds))


@one_step("export_in_place")
def in_place(ds):
    export_path(ds).write_text(as_csv(ds))


@one_step("export_by_shared_staging")
def by_shared_staging(ds):
    """Safe to retry, but two runs at once use the same staging file."""
    staging = Path(f"{export_path(ds)}.tmp")
    staging.write_text(as_csv(ds))
    os.replace(staging, export_path(ds))


@one_step("export_by_staging")
def by_staging(ds, run_id):
    staging = Path(f"{export_path(ds)}.{run_id}.tmp")
    staging.write_text(as_csv(ds))
    os.replace(staging, export_path(ds))

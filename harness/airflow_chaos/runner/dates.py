"""Airflow allows one run per logical date, so the runs of scenarios are stored some microseconds apart."""

import hashlib
from datetime import datetime, timedelta

from airflow_chaos.dagspec import DagSpec


def date_offset(scenario_name: str, dag: DagSpec, date: datetime) -> int:
    """In microseconds. Backoff's jitter hashes the stored date, so the offset is the same in every replay."""
    offset = 1 + int.from_bytes(hashlib.sha256(scenario_name.encode()).digest()[:4]) % 990_000
    if dag.end_date and date + timedelta(seconds=1) > dag.end_date:  # past its end, a run has no tasks
        return 0 if dag.start_date == date else -offset
    return offset

"""What was measured in tables and files. Histories hold it, and findings quote it."""

from typing import Literal

from airflow_chaos.frozen import Frozen

Row = tuple[str | None, ...]


class Sample(Frozen):
    row: Row  # in the order of TableComparison.columns, as text, with long values shortened
    count: int = 1  # how often this run holds it
    clean_count: int = 0
    clean_row: Row | None = None  # for a changed row, what the clean run has in its place


class TableCount(Frozen):
    table: str  # as `expect.tables` spells it
    rows: int = 0
    repeated_keys: int = 0  # values of `unique` that occur more than once
    samples: tuple[Sample, ...] = ()  # of those values
    error: str | None = None  # no such table or column


class TableComparison(Frozen):
    """One table that either run wrote, or the rows of one file, against the clean run's."""

    table: str  # `orders`, `raw.events`, or `other_database.raw.events`
    columns: tuple[str, ...] = ()  # those compared
    ignored: dict[str, str] = {}  # column: why
    rows: int = 0
    clean_rows: int = 0
    duplicated: int = 0  # rows beyond the clean run's
    missing: int = 0
    changed: int = 0
    duplicated_samples: tuple[Sample, ...] = ()
    missing_samples: tuple[Sample, ...] = ()
    changed_samples: tuple[Sample, ...] = ()
    shape: str | None = None  # how the table itself differs: absent, new, or other columns
    doubt: str | None = None  # why equality here proves nothing


class FileComparison(Frozen):
    path: str  # from the working folder if it lies there; `s3://bucket/key` for an object
    status: Literal["same", "changed", "missing", "extra", "leftover"]  # leftover: an extra staging file
    bytes: int = 0
    clean_bytes: int = 0
    rows: TableComparison | None = None  # for CSV, JSON Lines and Parquet
    doubt: str | None = None

"""The rows and files that belong to earlier dates, before the main run and after it.

A clean run cannot serve as the reference here: a DAG that drops other partitions does so in its clean run too.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from psycopg.sql import quote

from airflow_chaos.history import PartitionChanged
from airflow_chaos.outputs.listing import File
from airflow_chaos.warehouse.baseline import Baseline
from airflow_chaos.warehouse.catalog import (
    Connection,
    DsnOf,
    Table,
    as_text,
    connect,
    fetch_row,
    read_catalog,
    row_hash,
)
from airflow_chaos.warehouse.masks import Plan
from airflow_chaos.warehouse.naming import is_staging_table, words
from airflow_chaos.warehouse.rules import plan_by_rules

# A date under such a name tells when something happened to the row, or begins a period that later runs add to.
_NOT_PARTITIONS = {"first", "last", "since", "until", "valid", "effective", "updated", "modified", "seen"}
_PERIODS = {"week", "weekly", "month", "monthly", "quarter", "quarterly", "yearly"}
# Such a table holds one date at a time, unless its key says otherwise.
_SNAPSHOTS = {"snapshot", "current", "latest", "running", "cumulative", "state", "watermark", "asof", "as"}


@dataclass(frozen=True)
class Date:
    name: str
    pattern: str  # for Python and Postgres alike

    @classmethod
    def of(cls, name: str, earlier: datetime, main: datetime) -> "Date":
        """It matches `2026-03-01`, `20260301` and `year=2026/month=03/day=01`, with the hour if the day is shared."""
        parts = ["%Y", "%m", "%d"]
        if earlier.date() == main.date():
            parts += ["%H", "%M"] if earlier.hour == main.hour else ["%H"]
        return cls(name, r"(?<!\d)" + r"\D{0,8}".join(map(earlier.strftime, parts)))


@dataclass(frozen=True)
class Rows:
    """One date's rows in one table."""

    database: str
    table: str
    column: str | None  # None if the date is in the table's name
    date: Date
    plan: Plan
    hashes: Counter[tuple[int, int]]  # of the key, and of the row


def note_rows(dsn_of: DsnOf, baseline: Baseline, dates: list[Date]) -> list[Rows]:
    found = []
    for name, expected in baseline.databases.items():
        with connect(dsn_of(name)) as connection:
            database, _ = read_catalog(connection, name, baseline.default_database, {})
            for label, table in database.tables.items():
                plan = expected.plans.get(label) or plan_by_rules(table, baseline.rules)  # the main run may drop it
                if plan.skipped or is_staging_table(".".join(table.path[1:])):
                    continue
                for date in dates:
                    for column in [None] if re.search(date.pattern, label) else _date_columns(table, plan):
                        if hashes := _hashes(connection, table, plan, column, date):
                            found.append(Rows(name, label, column, date, plan, hashes))
    return found


def changed_rows(dsn_of: DsnOf, default_database: str, noted: list[Rows]) -> Iterator[PartitionChanged]:
    for name in dict.fromkeys(rows.database for rows in noted):
        with connect(dsn_of(name)) as connection:
            tables = read_catalog(connection, name, default_database, {})[0].tables
            for rows in noted:
                if rows.database == name and (change := _change(connection, tables.get(rows.table), rows)):
                    yield PartitionChanged(
                        subject=rows.table, date=rows.date.name, change=change[0], rows=change[1], column=rows.column
                    )


def changed_files(before: Iterable[File], after: Iterable[File], dates: list[Date]) -> Iterator[PartitionChanged]:
    now = {file.label: file for file in after}
    for file in before:
        date = next((date for date in dates if re.search(date.pattern, file.label)), None)
        # `month=03` is part of a day's path, but `monthly/2026-03-01.csv` grows all month.
        if date is None or file.staging or _PERIODS.intersection(words(re.sub(date.pattern, "", file.label))):
            continue
        if file.label not in now:
            yield PartitionChanged(subject=file.label, date=date.name, change="lost")
        elif now[file.label].content.digest != file.content.digest:
            yield PartitionChanged(subject=file.label, date=date.name, change="altered")


def _date_columns(table: Table, plan: Plan) -> list[str | None]:
    """Those that may tell which date a row belongs to."""
    columns: list[str | None] = []
    for name in table.names:
        own, with_table = set(words(name)), {*words(name), *words(table.path[-1])}
        is_snapshot = with_table & _SNAPSHOTS and not any(name in key for key in table.keys)
        if not (name in plan.masks or own & _NOT_PARTITIONS or with_table & _PERIODS or is_snapshot):
            columns.append(name)
    return columns


def _key(table: Table, plan: Plan) -> tuple[str, ...]:
    return next((key for key in table.keys if plan.masks.keys().isdisjoint(key)), ())


def _hash_of(table: Table, names: Iterable[str]) -> str:
    return row_hash(as_text(table.column(name), {}) for name in names)


def _belongs(table: Table, column: str | None, date: Date) -> str:
    return f"{as_text(table.column(column), {})} ~ {quote('^' + date.pattern)}" if column else "true"


def _hashes(
    connection: Connection, table: Table, plan: Plan, column: str | None, date: Date
) -> Counter[tuple[int, int]]:
    key, row = _hash_of(table, _key(table, plan)), _hash_of(table, sorted(set(table.names) - set(plan.masks)))
    return Counter(
        connection.execute(f"SELECT {key}, {row} FROM {table.source} t WHERE {_belongs(table, column, date)}")
    )


def _change(
    connection: Connection, table: Table | None, rows: Rows
) -> tuple[Literal["lost", "altered", "doubled"], int] | None:
    """New rows for an earlier date are no change: data may arrive late."""
    before = rows.hashes
    if table is None or rows.column not in (None, *table.names):
        return "lost", before.total()
    after = _hashes(connection, table, rows.plan, rows.column, rows.date)
    if gone := before - after:
        if _moved_on(connection, table, rows, gone):
            return None
        shortfall = before.total() - after.total()
        return ("lost", shortfall) if shortfall > 0 else ("altered", gone.total())
    doubled = sum(count for row, count in (after - before).items() if row in before)
    return ("doubled", doubled) if doubled and not rows.plan.append_only else None


def _moved_on(connection: Connection, table: Table, rows: Rows, gone: Iterable[tuple[int, int]]) -> bool:
    """Whether a key that held the earlier date now holds another, as in a running total."""
    key = _key(table, rows.plan)
    if not key or rows.column in (None, *key):
        return False
    keys = quote("{" + ",".join(str(hashed) for hashed, _ in gone) + "}")
    moved = f"{_hash_of(table, key)} = ANY({keys}::int8[]) AND NOT {_belongs(table, rows.column, rows.date)}"
    return bool(fetch_row(connection, f"SELECT EXISTS (SELECT FROM {table.source} t WHERE {moved})")[0])

"""The tables after a faulted run: against the clean run's, and against `expect.tables`."""

import re
from collections.abc import Mapping, Sequence

import psycopg

from airflow_chaos.evidence import Sample, TableComparison, TableCount
from airflow_chaos.scenario.model import TableExpectation
from airflow_chaos.warehouse.baseline import Baseline, Expected, rename_tables
from airflow_chaos.warehouse.catalog import (
    Connection,
    Database,
    DsnOf,
    connect,
    explain_failure,
    fetch_row,
    quote_name,
    read_catalog,
)
from airflow_chaos.warehouse.difference import SAMPLES, shorten
from airflow_chaos.warehouse.masks import Side
from airflow_chaos.warehouse.matching import WHOLE_TABLE, compare_shared, describe
from airflow_chaos.warehouse.naming import did_you_mean, is_staging_table
from airflow_chaos.warehouse.rules import plan_by_rules
from airflow_chaos.warehouse.snapshot import RunFacts, Snapshot
from airflow_chaos.warehouse.volatile_text import volatile_pattern

LEFT_BEHIND = "a staging table that only this run left behind"


def compare_tables(dsn_of: DsnOf, baseline: Baseline, facts: RunFacts) -> tuple[TableComparison, ...]:
    """One entry for each table that either run changed from the seed, equal ones too."""
    comparisons = [TableComparison(table=f"{name}.*", doubt=why) for name, why in baseline.unread.items()]
    names = list(baseline.databases)
    for name in names:  # grows if this run made a database
        try:
            with connect(dsn_of(name)) as connection:
                database, listed = read_catalog(connection, name, baseline.default_database, facts.aliases)
                names += [other for other in listed if other not in names and other not in baseline.unread]
                comparisons += _compare(connection, name, database, baseline, facts, live=True)
        except psycopg.Error as error:
            comparisons.append(TableComparison(table=f"{name}.*", doubt=explain_failure(f"Database {name}", error)))
    return tuple(sorted(comparisons, key=lambda comparison: comparison.table))


def compare_snapshot(
    scratch: DsnOf, baseline: Baseline, snapshot: Snapshot, facts: RunFacts
) -> tuple[TableComparison, ...]:
    """As `compare_tables`, for a server on which not even a temporary table may be made."""
    comparisons = []
    for name, database in snapshot.databases.items():
        with connect(scratch(name)) as connection:
            comparisons += _compare(connection, name, database, baseline, facts, live=False)
    return tuple(sorted(comparisons, key=lambda comparison: comparison.table))


def _compare(
    connection: Connection, name: str, database: Database, baseline: Baseline, facts: RunFacts, live: bool
) -> list[TableComparison]:
    expected = baseline.databases.get(name, Expected())
    tables, runs = expected.clean.tables, (*baseline.runs, facts)
    run = Side(connection, _with_clean_names(database, expected, runs), runs, facts.aliases if live else None)
    comparisons = compare_shared(run, expected)
    for label in tables.keys() - run.database.tables.keys():
        plan = expected.plans[label]
        absent = describe(label, tables[label].names, plan)
        if not (plan.skipped or plan.unstable):
            absent = _all_rows(Side(connection, expected.clean, runs), label, "absent")
        comparisons.append(absent)
    for label in run.database.tables.keys() - tables.keys():
        table = run.database.tables[label]
        plan, new = plan_by_rules(table, baseline.rules), _all_rows(run, label, "new")
        is_output = any(re.fullmatch(pattern, label) for pattern in expected.patterns.values())
        by_run = any(placeholder in label for placeholder in facts.aliases.values())
        if plan.skipped or plan.append_only:
            new = describe(label, table.names, plan).model_copy(update={"rows": new.rows})
        elif not new.rows or is_staging_table(".".join(table.path[1:])) or (by_run and not is_output):
            new = TableComparison(table=label, rows=new.rows, ignored={WHOLE_TABLE: LEFT_BEHIND})
        comparisons.append(new)
    gone = [label for label in expected.dropped if label not in run.database.tables]
    return comparisons + [TableComparison(table=label) for label in gone]


def _with_clean_names(database: Database, expected: Expected, runs: Sequence[RunFacts]) -> Database:
    """Where a name holds a random id, a time or a try number, the newest such table stands for the clean run's."""
    unknown = [label for label in database.tables if label not in expected.clean.tables]
    renamed = {}
    for label in reversed(expected.clean.tables):
        if unknown and label not in database.tables:
            literal = re.sub(volatile_pattern(runs), "\0", label)
            alike = [
                other
                for other in unknown
                if re.sub(volatile_pattern(runs), "\0", other) == literal
                or re.fullmatch(expected.patterns.get(label, ""), other)
            ]
            if alike:
                renamed[alike[-1]] = label
                unknown.remove(alike[-1])
    return rename_tables(database, renamed)


def _all_rows(side: Side, label: str, shape: str) -> TableComparison:
    """A table that only this side holds."""
    values, source = side.read(label)
    (rows,) = fetch_row(side.connection, f"SELECT count(*) FROM {source}")
    shown = f"ARRAY[{', '.join(map(shorten, values.values()))}]::text[]"
    found = side.connection.execute(f"SELECT {shown}, count(*) FROM {source} GROUP BY 1 ORDER BY 1 LIMIT {SAMPLES}")
    table = TableComparison(table=label, columns=tuple(values), shape=shape)
    if shape == "new":
        samples = tuple(Sample(row=row, count=count) for row, count in found)
        return table.model_copy(update={"rows": rows, "duplicated": rows, "duplicated_samples": samples})
    samples = tuple(Sample(row=row, count=0, clean_count=count) for row, count in found)
    return table.model_copy(update={"clean_rows": rows, "missing": rows, "missing_samples": samples})


def count_tables(
    dsn_of: DsnOf, default_database: str, expected: Mapping[str, TableExpectation]
) -> tuple[TableCount, ...]:
    """Views and single partitions can be counted too. The server is only read."""
    counts = []
    for spelling, expectation in expected.items():
        parts = spelling.split(".")
        database = parts.pop(0) if len(parts) == 3 else default_database
        try:
            with connect(dsn_of(database)) as connection:
                connection.execute("SET default_transaction_read_only = on")
                counts.append(_count(connection, spelling, ".".join(parts), expectation.unique))
        except psycopg.Error as error:
            counts.append(TableCount(table=spelling, error=explain_failure(spelling, error)))
    return tuple(counts)


_RELATIONS = """
SELECT nspname, relname, array(SELECT attname::text FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'm', 'v') AND nspname <> 'information_schema' AND NOT starts_with(nspname, 'pg_')
"""


def _count(connection: Connection, spelling: str, name: str, unique: tuple[str, ...]) -> TableCount:
    relations = connection.execute(_RELATIONS).fetchall()
    name = name.replace('"', "")
    # As written, or else as SQL would fold it. A bare name is in `public`, or else in the one schema that has it.
    for wanted in (f"public.{name}", name, f"public.{name.lower()}", name.lower()):
        if found := [row for row in relations if wanted in (f"{row[0]}.{row[1]}", row[1])]:
            break
    if len(found) > 1:
        options = " or ".join(sorted(f"{schema}.{table}" for schema, table, _ in found))
        return TableCount(table=spelling, error=f"Several schemas hold a table {spelling}. Write {options}.")
    if not found:
        known = [table if schema == "public" else f"{schema}.{table}" for schema, table, _ in relations]
        return TableCount(table=spelling, error=f"There is no table {spelling}.{did_you_mean(name, known)}")
    schema, table, columns = found[0]
    if lacking := [column for column in unique if column not in columns]:
        error = f"{spelling} has no column {lacking[0]}.{did_you_mean(lacking[0], columns)}"
        return TableCount(table=spelling, error=error)
    source = f"{quote_name(schema, table)} t"
    (rows,) = fetch_row(connection, f"SELECT count(*) FROM {source}")
    if not unique:
        return TableCount(table=spelling, rows=rows)
    # As JSON, every type has an equality, and 1.0 equals 1.00.
    key = ", ".join(f"to_jsonb(t.{quote_name(column)})" for column in unique)
    shown = ", ".join(shorten(f"min(t.{quote_name(column)}::text)") for column in unique)
    repeated = connection.execute(
        f"SELECT ARRAY[{shown}], count(*), count(*) OVER () FROM {source} "
        f"GROUP BY {key} HAVING count(*) > 1 ORDER BY 2 DESC, 1 LIMIT {SAMPLES}"
    ).fetchall()
    samples = tuple(Sample(row=row, count=count) for row, count, _ in repeated)
    return TableCount(table=spelling, rows=rows, repeated_keys=repeated[0][2] if repeated else 0, samples=samples)

"""What a clean run leaves in the tables, and how a later run is to be compared with it."""

from collections.abc import Mapping

import psycopg

from airflow_chaos.frozen import Frozen
from airflow_chaos.scenario.project import TableRule
from airflow_chaos.warehouse import volatile_columns
from airflow_chaos.warehouse.catalog import Connection, Database, DsnOf, Table, connect, explain_failure
from airflow_chaos.warehouse.masks import Plan, Side
from airflow_chaos.warehouse.naming import learn_patterns
from airflow_chaos.warehouse.references import learn_references
from airflow_chaos.warehouse.rules import find_misspelt, plan_by_rules
from airflow_chaos.warehouse.snapshot import RunFacts, Snapshot
from airflow_chaos.warehouse.volatile_columns import CleanRuns


class Expected(Frozen):
    """One database after a clean run."""

    clean: Database = Database()
    plans: dict[str, Plan] = {}
    patterns: dict[str, str] = {}  # for each table whose name differs between clean runs
    dropped: tuple[str, ...] = ()  # seeded tables that the run removes
    doubts: tuple[str, ...] = ()


class Baseline(Frozen):
    doubts: tuple[str, ...]  # one about a table is repeated, word for word, in that table's comparison
    default_database: str
    databases: dict[str, Expected]
    runs: tuple[RunFacts, ...]
    rules: dict[str, TableRule]
    unread: dict[str, str] = {}  # database: why


def learn(dsn_of: DsnOf, seed: Snapshot, first: Snapshot, second: Snapshot, rules: Mapping[str, TableRule]) -> Baseline:
    """`dsn_of` leads to the second clean run's server, which serves as scratch space."""
    runs = tuple(snapshot.facts for snapshot in (first, second) if snapshot.facts)
    unread = seed.unread | first.unread | second.unread
    databases = {}
    for name in [name for name in second.databases if name not in unread]:
        seeded, one, other = (snapshot.databases.get(name, Database()) for snapshot in (seed, first, second))
        try:
            with connect(dsn_of(name)) as connection:
                databases[name] = learn_database(connection, seeded, one, other, runs, rules)
        except psycopg.Error as error:
            unread[name] = explain_failure(f"Database {name}", error)
    tables = [table for database in second.databases.values() for table in database.tables.values()]
    doubts = [doubt for expected in databases.values() for doubt in expected.doubts]
    return Baseline(
        doubts=(*unread.values(), *find_misspelt(tables, rules), *doubts),
        default_database=second.default_database,
        databases=databases,
        runs=runs,
        rules=dict(rules),
        unread=unread,
    )


def learn_database(
    connection: Connection,
    seed: Database,
    first: Database,
    second: Database,
    runs: tuple[RunFacts, ...],
    rules: Mapping[str, TableRule],
) -> Expected:
    twins, alone = learn_patterns(first.tables, second.tables)
    first = rename_tables(first, {twin: label for label, (twin, _) in twins.items()})
    plans = {label: plan_by_rules(table, rules) for label, table in second.tables.items()}
    clean = CleanRuns(
        Side(connection, seed, runs), Side(connection, first, runs), Side(connection, second, runs), plans
    )
    studied = [label for label in second.tables if _needs_study(clean, label)]
    for label in studied:
        volatile_columns.learn_generated(clean, label)
        volatile_columns.learn_varying(clean, label)
    learn_references(clean, studied)
    for label in studied:
        volatile_columns.learn_shuffled(clean, label)
        volatile_columns.learn_kept(clean, label)
    for label in studied:
        if not plans[label].skipped:
            volatile_columns.raise_doubts(clean, label)
            clean.update(label, digest=clean.digest(clean.second, label, clean.table(label).names))
    doubts = [
        f"Only one of two clean runs left {label}. Make the DAG's output repeatable, or ignore it in chaos.yaml."
        for label in alone
        if not plan_by_rules((first.tables | second.tables)[label], rules).skipped
    ]
    return Expected(
        clean=second,
        plans=plans,
        patterns={label: pattern for label, (_, pattern) in twins.items()},
        dropped=tuple(label for label in seed.tables if label not in second.tables),
        doubts=(*doubts, *(" ".join(plan.doubts) for plan in plans.values() if plan.doubts and not plan.skipped)),
    )


def rename_tables(database: Database, names: Mapping[str, str]) -> Database:
    tables = {names.get(label, label): table for label, table in database.tables.items()}
    return database.model_copy(update={"tables": tables})


def _needs_study(clean: CleanRuns, label: str) -> bool:
    """Also records whether the run wrote the table, and whether the clean runs are too unlike to learn from."""
    table = clean.table(label)
    seeded, other = (side.database.tables.get(label) for side in (clean.seed, clean.first))
    written = any(not seeded or not run or not _is_same(seeded, run) for run in (table, other))
    clean.update(label, written=written)
    if other is None:
        clean.update(label, unstable=True)
        return False
    if other.rows != table.rows or set(other.names) != set(table.names):
        left = f"{other.rows} and {table.rows} rows" if other.rows != table.rows else "different columns"
        remedy = "Make the DAG's output repeatable, or ignore it in chaos.yaml."
        clean.doubt(label, f"Two clean runs left {left} in {label}. {remedy}", unstable=True)
        return False
    reloaded = any(clean.first_drawn(column.sequence) is not None for column in table.columns)
    return table.rows > 0 and (written or reloaded or bool(clean.plans[label].masks))


def _is_same(one: Table, other: Table) -> bool:
    return (one.names, one.rows, one.digest) == (other.names, other.rows, other.digest)

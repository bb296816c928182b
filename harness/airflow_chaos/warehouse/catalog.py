"""What tables a server holds, and how to read their values as text that no setting can change."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import psycopg
from psycopg import sql

from airflow_chaos.frozen import Frozen
from airflow_chaos.warehouse.aliases import longest_first, replace_aliases

Connection = psycopg.Connection[tuple[Any, ...]]
DsnOf = Callable[[str], str]
Kind = Literal["integer", "numeric", "float4", "float8", "timestamp", "json", "uuid", "text", "other"]

LOCK_TIMEOUT_S = 3.0

# Given at connection, these outrank whatever ALTER DATABASE, ALTER ROLE or ALTER SYSTEM has set.
_SETTINGS = (
    "search_path=pg_catalog role=none row_security=off client_encoding=UTF8 standard_conforming_strings=on "
    "TimeZone=UTC DateStyle=ISO,YMD IntervalStyle=postgres extra_float_digits=1 bytea_output=hex lc_monetary=C "
    "statement_timeout=0 work_mem=64MB jit=off default_statistics_target=10"
)
# These need a superuser. The last keeps our temporary tables from firing event triggers.
_ON_OWN_SERVER = "default_transaction_read_only=off temp_file_limit=-1 session_replication_role=replica"
READ_ONLY = "--default_transaction_read_only=on"  # as the `options` of a DSN, for a server that is not the harness's

# Nothing here locks a table. A domain is read as the type beneath it.
_CATALOG = """
SELECT
(SELECT array_agg(datname::text ORDER BY datname) FROM pg_database WHERE datallowconn AND NOT datistemplate),
(SELECT coalesce(json_agg(json_build_object(
    'oid', c.oid, 'namespace', n.nspname, 'name', c.relname, 'kind', c.relkind, 'filled', c.relispopulated,
    'columns', (SELECT coalesce(json_agg(json_build_array(
            a.attnum, a.attname, coalesce(nullif(t.typbasetype, 0), t.oid)::regtype, t.typcategory) ORDER BY a.attnum
        ), '[]') FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
    'keys', (SELECT coalesce(json_agg((indkey::int2[])[:indnkeyatts - 1] ORDER BY NOT indisprimary, indexrelid), '[]')
        FROM pg_index WHERE indrelid = c.oid AND indisunique AND indpred IS NULL AND indexprs IS NULL),
    'foreign', (SELECT coalesce(json_agg(json_build_array(conkey, confrelid, confkey)), '[]')
        FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f')
    ) ORDER BY c.oid), '[]')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'm') AND NOT c.relispartition
    AND n.nspname <> 'information_schema' AND NOT starts_with(n.nspname, 'pg_')),
(SELECT coalesce(json_agg(json_build_object(
    'name', c.oid::regclass, 'start', s.seqstart, 'step', s.seqincrement, 'file', c.relfilenode::int8,
    'last', pg_sequence_last_value(c.oid), 'reads', pg_stat_get_blocks_fetched(c.oid) * s.seqcache,
    'feeds', (SELECT coalesce(json_agg(json_build_array(relation, attnum)), '[]') FROM (
        SELECT refobjid, refobjsubid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'i'
        UNION SELECT adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
        WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = c.oid
    ) AS fed (relation, attnum)))), '[]')
    FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid WHERE c.relpersistence <> 't')
"""

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("smallint", "integer", "bigint"), "integer"),
    **dict.fromkeys(("json", "jsonb"), "json"),
    **dict.fromkeys(("timestamp with time zone", "timestamp without time zone"), "timestamp"),
    "numeric": "numeric",
    "uuid": "uuid",
    "real": "float4",
    "double precision": "float8",
}


class Column(Frozen):
    name: str
    kind: Kind
    sequence: str | None = None  # that its default draws from


class Table(Frozen):
    path: tuple[str, ...]  # database, schema and name, with aliases replaced; for a file, its label alone
    columns: tuple[Column, ...]
    keys: tuple[tuple[str, ...], ...] = ()
    foreign: dict[str, tuple[str, str]] = {}  # column: the table and column that it refers to
    source: str = ""  # SQL for FROM
    file: Path | None = None  # in a snapshot: the rows, in COPY's text format
    rows: int = 0
    digest: str = "0"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def column(self, name: str) -> Column:
        return self.columns[self.names.index(name)]


class Counter(Frozen):
    """The state of a sequence."""

    start: int
    step: int
    last: int | None  # None until it is first used
    file: int  # changes when it is restarted or made anew
    reads: int  # at least the number of values drawn, once the drawing sessions have ended
    drawn: bool = False  # in a snapshot: its last change was surely by nextval, not by setval


class Database(Frozen):
    tables: dict[str, Table] = {}  # by the name that reports show, oldest first
    sequences: dict[str, Counter] = {}


def connect(dsn: str) -> Connection:
    rights = READ_ONLY.removeprefix("--") if READ_ONLY in dsn else _ON_OWN_SERVER
    settings = [*_SETTINGS.split(), *rights.split(), f"lock_timeout={round(LOCK_TIMEOUT_S * 1000)}"]
    options = " ".join(f"-c {setting}" for setting in settings)
    return psycopg.connect(dsn, options=options, autocommit=True, prepare_threshold=None, connect_timeout=30)


def fetch_row(connection: Connection, query: str) -> tuple[Any, ...]:
    return connection.execute(query).fetchall()[0]


def quote_name(*parts: str) -> str:
    return sql.Identifier(*parts).as_string()


def explain_failure(subject: str, error: psycopg.Error) -> str:
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return (
            f"{subject} could not be read: a table stayed locked for {LOCK_TIMEOUT_S:g} s. "
            "Look for a task that leaves a transaction open."
        )
    return f"{subject} could not be read: {str(error).strip().splitlines()[0]}"


def read_catalog(
    connection: Connection, database: str, default_database: str, aliases: Mapping[str, str]
) -> tuple[Database, list[str]]:
    """This database, and the names of all on the server."""
    databases, relations, sequences = fetch_row(connection, _CATALOG)
    feeders = {(oid, number): sequence["name"] for sequence in sequences for oid, number in sequence["feeds"]}
    labels: dict[str, str] = {}
    taken = set()
    for relation in relations:
        exact = (database, relation["namespace"], relation["name"])
        relation["path"] = tuple(replace_aliases(part, aliases) for part in exact)
        label = wanted = _label(relation["path"], default_database)
        copies = 1
        while label in taken:  # two run ids have one placeholder
            copies += 1
            label = f"{wanted} ({copies})"
        taken.add(label)
        labels[relation["oid"]] = label
    names = {(relation["oid"], column[0]): column[1] for relation in relations for column in relation["columns"]}
    tables = {}
    for relation in relations:
        oid = relation["oid"]
        # A partitioned table stands for its partitions. An inheritance child is a table of its own.
        source = ("" if relation["kind"] == "p" else "ONLY ") + quote_name(relation["namespace"], relation["name"])
        nulls = ", ".join(f"NULL::{type_} AS {quote_name(name)}" for _, name, type_, _ in relation["columns"])
        tables[labels[oid]] = Table(
            path=relation["path"],
            source=source if relation["filled"] else f"(SELECT {nulls} LIMIT 0)",
            columns=tuple(
                Column(
                    name=name,
                    kind=_KINDS.get(type_, "text" if category in "SACU" else "other"),
                    sequence=feeders.get((oid, number)),
                )
                for number, name, type_, category in relation["columns"]
            ),
            keys=tuple(tuple(names[oid, number] for number in key) for key in relation["keys"]),
            foreign={
                names[oid, own]: (labels[parent], names[parent, other])
                for owns, parent, others in relation["foreign"]
                if parent in labels
                for own, other in zip(owns, others, strict=True)
            },
        )
    counters = {sequence["name"]: Counter.model_validate(sequence) for sequence in sequences}
    return Database(tables=tables, sequences=counters), databases


def _label(path: tuple[str, ...], default_database: str) -> str:
    shown = path if path[0] != default_database else path[2:] if path[1] == "public" else path[1:]
    return ".".join(quote_name(part) if re.search(r'[."]', part) else part for part in shown)


def as_text(column: Column, aliases: Mapping[str, str]) -> str:
    """SQL for a column of the table `t`, spelt so that equal values are equal text."""
    value = f"t.{quote_name(column.name)}"
    text = f"{value}::text"
    if column.kind == "numeric":
        text = f"trim_scale({value})::text"
    elif column.kind in ("float4", "float8"):
        text = f"({value} + 0::float4)::text"  # -0 becomes 0
    elif column.kind == "json":
        # jsonb puts keys in order, but cannot hold a NUL.
        text = rf"CASE WHEN strpos({text}, '\u0000') > 0 THEN {text} ELSE {value}::jsonb::text END"
    text = f'({text} COLLATE "C")'
    if column.kind in ("text", "json"):
        for alias, placeholder in longest_first(aliases):
            text = f"replace({text}, {sql.quote(alias)}, {sql.quote(placeholder)})"
    return text


def row_hash(values: Iterable[str]) -> str:
    return f"hashtextextended(ROW({', '.join(values)})::text, 0)"


def digest_query(values: Iterable[str], source: str) -> str:
    """Selects the number of rows, and a sum of their hashes: it ignores their order, but not a repeat."""
    return f"SELECT count(*), coalesce(sum({row_hash(values)}), 0)::text FROM {source}"


def fetch_each(connection: Connection, queries: Mapping[str, str]) -> dict[str, tuple[Any, ...]]:
    """The one row of each query, in few round trips."""
    names = list(queries)
    rows: dict[str, tuple[Any, ...]] = {}
    for start in range(0, len(names), 100):  # a statement holds a lock on each table that it reads
        batch = names[start : start + 100]
        union = " UNION ALL ".join(f"SELECT {i}, * FROM ({queries[name]}) q" for i, name in enumerate(batch))
        rows |= {batch[row[0]]: row[1:] for row in connection.execute(union)}
    return rows

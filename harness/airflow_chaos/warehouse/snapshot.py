"""A record of every table on a server, which outlives the server."""

from datetime import datetime
from pathlib import Path

import psycopg

from airflow_chaos.frozen import Frozen
from airflow_chaos.warehouse.catalog import (
    Connection,
    Database,
    DsnOf,
    as_text,
    connect,
    digest_query,
    explain_failure,
    fetch_each,
    read_catalog,
)


class RunFacts(Frozen):
    began: datetime  # by the wall clock, around the whole scenario
    ended: datetime
    aliases: dict[str, str]  # text that rightly differs between runs: its placeholder
    tries: tuple[int, ...] = (1,)  # try numbers that ran


class Snapshot(Frozen):
    """It names its files by absolute path, so their folder must stay where it is."""

    default_database: str
    databases: dict[str, Database]
    facts: RunFacts | None
    unread: dict[str, str] = {}  # database: why


def take_snapshot(dsn_of: DsnOf, default_database: str, folder: Path, facts: RunFacts | None) -> Snapshot:
    """`facts` is None for the seeded warehouse."""
    folder.mkdir(parents=True, exist_ok=True)
    aliases = facts.aliases if facts else {}
    databases, unread = {}, {}
    names = [default_database]
    for number, name in enumerate(names):  # grows once the first database has listed the others
        try:
            with connect(dsn_of(name)) as connection:
                database, listed = read_catalog(connection, name, default_database, aliases)
                names += [other for other in listed if other not in names]
                databases[name] = store(connection, database, aliases, folder.absolute() / str(number))
        except psycopg.Error as error:
            unread[name] = explain_failure(f"Database {name}", error)
    return Snapshot(default_database=default_database, databases=databases, facts=facts, unread=unread)


def store(connection: Connection, database: Database, aliases: dict[str, str], stem: Path) -> Database:
    values = {label: [as_text(column, aliases) for column in table.columns] for label, table in database.tables.items()}
    queries = {label: digest_query(values[label], f"{table.source} t") for label, table in database.tables.items()}
    digests = fetch_each(connection, queries)
    tables = {}
    for number, (label, table) in enumerate(database.tables.items()):
        rows, digest = digests[label]
        path = stem.with_name(f"{stem.name}-{number}.rows") if rows else None
        if path:
            query = f"COPY (SELECT {', '.join(values[label])} FROM {table.source} t) TO STDOUT"
            with path.open("wb") as file, connection.cursor().copy(query) as copy:
                file.writelines(copy)
        tables[label] = table.model_copy(update={"file": path, "rows": rows, "digest": digest})
    # setval zeroes log_cnt, and nextval seldom does.
    drawn = fetch_each(connection, {name: f"SELECT log_cnt > 0 FROM {name}" for name in database.sequences})
    sequences = {name: state.model_copy(update={"drawn": drawn[name][0]}) for name, state in database.sequences.items()}
    return Database(tables=tables, sequences=sequences)

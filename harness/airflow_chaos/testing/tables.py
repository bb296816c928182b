"""The warehouse's rows, read before the scenario's lane goes to another."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from airflow_chaos.warehouse.catalog import DsnOf, connect, read_catalog


@dataclass(frozen=True)
class Rows:
    columns: tuple[str, ...]
    values: list[tuple[Any, ...]]


def read_tables(dsn_of: DsnOf, default: str, wanted: Collection[str] | None) -> dict[str, Rows | None]:
    """Every table, by the name that reports give it. None for one that is not wanted."""
    tables: dict[str, Rows | None] = {}
    databases = [default]
    for name in databases:  # grows once the first has listed the others
        with connect(dsn_of(name)) as connection:
            database, listed = read_catalog(connection, name, default, {})
            databases += [other for other in listed if other not in databases]
            for label, table in database.tables.items():
                tables[label] = None
                if wanted is None or label in wanted:
                    tables[label] = Rows(table.names, connection.execute(f"SELECT * FROM {table.source} t").fetchall())
    return tables

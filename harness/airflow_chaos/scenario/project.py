"""`chaos.yaml`. Once it is loaded, every path is absolute."""

from pathlib import Path
from typing import Literal

from airflow_chaos.frozen import Frozen


class AirflowSettings(Frozen):
    version: str = "3.4.1"
    requirements: Path | None = None
    constraints: Path | None = None
    python: Path | None = None  # the interpreter of an environment that already holds Airflow
    executor: Literal["local", "celery"] = "local"
    config: dict[str, str] = {}  # "section.key"


class WarehouseSettings(Frozen):
    databases: tuple[str, ...] = ("warehouse",)  # the first is the default
    conn_ids: dict[str, str] = {"warehouse": "warehouse", "postgres_default": "warehouse"}  # conn id: database
    setup: dict[str, tuple[Path, ...]] = {}  # database: SQL files
    aliases: tuple[str, ...] = ()  # "host:port"


class TableRule(Frozen):
    ignore: tuple[str, ...] | Literal[True] = ()  # columns, or the whole table
    compare: tuple[str, ...] = ()  # columns that are never ignored
    append_only: bool = False


class Route(Frozen):
    method: str | None = None
    path: str = "*"  # a glob
    status: int = 200
    headers: dict[str, str] = {}
    body: str = ""
    read_only: bool = False
    at_least_once: bool = False


class Service(Frozen):
    kind: Literal["http", "s3"] = "http"
    routes: tuple[Route, ...] = ()
    upstream: str | None = None  # the URL of the user's own stub
    aliases: tuple[str, ...] = ()  # "host" or "host:port"
    buckets: tuple[str, ...] = ()


class Project(Frozen):
    root: Path
    deployment: Literal["native"] = "native"
    proxy: Literal["auto", "toxiproxy", "built-in"] = "auto"
    airflow: AirflowSettings = AirflowSettings()
    dags: Path
    plugins: Path | None = None
    variables: dict[str, str] = {}  # other values than text are held as JSON
    env: dict[str, str] = {}
    connections: dict[str, str] = {}  # a URI or JSON
    pools: dict[str, int] = {}
    allow_hosts: tuple[str, ...] = ()  # "host" or "host:port"
    warehouse: WarehouseSettings = WarehouseSettings()
    tables: dict[str, TableRule] = {}
    services: dict[str, Service] = {}
    outputs: tuple[str, ...] = ()  # as written: a relative one lies in each lane's working folder
    xcom_limit: int | None = None  # bytes
    stuck_after: float = 60

"""`chaos.yaml`. Once it is loaded, every path is absolute."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from airflow_chaos.agent.image_home import moved_to
from airflow_chaos.errors import InputError
from airflow_chaos.scenario.attach import AttachSettings
from airflow_chaos.scenario.compose import ComposeSettings
from airflow_chaos.scenario.mistakes import Mistake
from airflow_chaos.scenario.paths import File, Folder
from airflow_chaos.scenario.values import (
    Name,
    PositiveDuration,
    Several,
    Size,
    Text,
    Written,
    as_list,
    matching,
    typed,
    written_as,
)
from airflow_chaos.scenario.variables import read_variables
from airflow_chaos.scenario.vocabulary import BUILT_IN_TARGETS

_CONNECTION_KEYS = ("conn_type", "host", "port", "login", "password", "schema", "extra", "description")
_DEFAULT_CONN_IDS = ("warehouse", "postgres_default")


def _connection(written: Any) -> Any:
    if not isinstance(written, dict):
        return written
    for key in written:
        if key not in _CONNECTION_KEYS:
            raise Mistake("unknown key", key, _CONNECTION_KEYS, location=(key,))
    # The rest stay text, as a password of digits must.
    return json.dumps({key: typed(value) if key in ("port", "extra") else value for key, value in written.items()})


def _ignored(written: Any) -> tuple[str, ...] | Literal[True]:
    if isinstance(whole_table := typed(written), bool):
        return True if whole_table else ()
    columns = as_list(written)
    if not isinstance(columns, list | tuple) or not all(isinstance(column, str) for column in columns):
        raise Mistake("expected a list of columns, or true for the whole table, not", written)
    return tuple(map(str, columns))


_HOST = r"([\w.-]+|\[[0-9a-fA-F:.]+\])"
Host = Annotated[str, matching(rf"(\*\.)?{_HOST}(:\d{{1,5}})?", "a host or host:port")]
HostAndPort = Annotated[str, matching(rf"{_HOST}:\d{{1,5}}", "host:port, such as postgres:5432")]
# Tasks have a copy of the project as their home, so a path in an image's home is one in the project.
Output = Annotated[Name, AfterValidator(lambda name: moved_to(".", name).removeprefix("./"))]
Version = Annotated[str, matching(r"v?\d+(\.\w+)*", "a version such as 3.1.8"), written_as("string", "number")]
ConfigKey = Annotated[str, matching(r"[\w.-]+\.[\w-]+", "section.key, such as core.parallelism")]
EnvName = Annotated[str, matching(r"[^=\s\x00]+", "the name of an environment variable")]
Connection = Annotated[
    str,
    BeforeValidator(_connection),
    matching(r"[\w+.-]*://.*|\s*\{.*", "a URI such as fs://, or keys such as conn_type and host"),
    written_as("string", "object", propertyNames={"enum": list(_CONNECTION_KEYS)}),
]


class AirflowSettings(Written):
    version: Version = Field("3.4.1", description="A series such as 3.1 means its newest known release.")
    requirements: File | None = Field(None, description="By default requirements.txt, if there is one.")
    constraints: File | None = Field(None, description="Its pins outrank the dependencies of the version's own time.")
    python: File | None = Field(None, description="The interpreter of an environment that already holds Airflow.")
    executor: Literal["local", "celery"] = "local"
    config: dict[ConfigKey, Text] = Field({}, description="Airflow's own settings, by section.key.")


class WarehouseSettings(Written):
    databases: Several[Name] = Field(("warehouse",), description="The first is the default.")
    conn_ids: dict[Name, Name] = Field(
        dict.fromkeys(_DEFAULT_CONN_IDS, "warehouse"), description="A list, or the database of each conn id."
    )
    setup: dict[Name, Several[File]] = Field(
        {}, description="SQL files with schema and seed rows, or such by database."
    )
    aliases: Several[HostAndPort] = Field((), description="Hard-coded addresses that mean the warehouse.")

    @classmethod
    def _from_keys(cls, written: dict[str, Any]) -> dict[str, Any]:
        conn_ids = as_list(written.get("conn_ids", _DEFAULT_CONN_IDS))
        databases = as_list(written.get("databases", ()))
        _require_names(databases, "databases")
        _require_names(
            [name for name in conn_ids.values() if name] if isinstance(conn_ids, dict) else conn_ids, "conn_ids"
        )
        if not isinstance(conn_ids, dict):
            conn_ids = dict.fromkeys(conn_ids)
        databases = list(dict.fromkeys([*databases, *filter(None, conn_ids.values())])) or ["warehouse"]
        setup = written.get("setup", {})
        return written | {
            "databases": databases,
            "conn_ids": {conn_id: database or databases[0] for conn_id, database in conn_ids.items()},
            "setup": setup if isinstance(setup, dict) else {databases[0]: setup},
        }

    @model_validator(mode="after")
    def _sets_up_known_databases(self) -> Self:
        for database in self.setup:
            if database not in self.databases:
                remedy = "Add a new one to `databases`."
                raise Mistake("unknown database", database, self.databases, remedy=remedy, location=("setup", database))
        return self


def _require_names(names: Any, key: str) -> None:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise Mistake("expected a list of names, not", names, location=(key,))


class TableRule(Written):
    ignore: Annotated[
        tuple[str, ...] | Literal[True], BeforeValidator(_ignored), written_as("array", "string", "boolean")
    ] = Field((), description="Columns to leave out of the comparison, or true for the whole table.")
    compare: Several[Name] = Field((), description="Columns that are never ignored.")
    append_only: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for column in self.compare:
            if self.ignore is True or column in self.ignore:
                raise Mistake("`ignore` also covers the column", column, remedy="Keep one.", location=("compare",))
        return self


class Route(Written):
    method: (
        Annotated[str, matching(r"[A-Za-z]+", "a method such as POST"), AfterValidator(lambda name: name.upper())]
        | None
    ) = None
    path: Annotated[str, matching(r"[/*].*", "a path that begins with / or *")] = Field("*", description="A glob.")
    status: int = Field(200, ge=200, le=599)
    headers: dict[Name, Text] = Field({}, description="Of the reply.")
    body: Text = ""
    read_only: bool = Field(False, description="Requests here change nothing, whatever their method.")
    at_least_once: bool = Field(False, description="A repeated request here does no harm.")

    @classmethod
    def _from_keys(cls, written: dict[str, Any]) -> dict[str, Any]:
        if "json" not in written:
            return written
        if "body" in written:
            raise Mistake("a route has either `json` or `body`", remedy="Remove one.", location=("json",))
        written["body"] = json.dumps(typed(written.pop("json")))
        headers = written.get("headers", {})
        if isinstance(headers, dict) and "content-type" not in map(str.lower, headers):
            written["headers"] = headers | {"Content-Type": "application/json"}
        return written


class Service(Written):
    kind: Literal["http", "s3"] = "http"
    routes: Several[Route] = Field((), description="Canned replies. The first that matches is used.")
    upstream: Annotated[str, matching(r"https?://\S+", "a URL")] | None = Field(
        None, description="Your own stub's URL."
    )
    aliases: Several[Host] = Field((), description="Hard-coded hosts that mean this service.")
    buckets: Several[Name] = ()

    @model_validator(mode="after")
    def _has_only_keys_of_its_kind(self) -> Self:
        for key, kind in (("routes", "http"), ("upstream", "http"), ("buckets", "s3")):
            if getattr(self, key) and self.kind != kind:
                raise Mistake(f"`{key}` needs `kind: {kind}`, not", self.kind, location=(key,))
        return self


class Project(Written):
    """An Airflow project, and what it needs around it. Paths are relative to this file."""

    root: Path
    deployment: Literal["native", "compose", "attach"] = "native"
    attach: AttachSettings | None = Field(None, description="For `deployment: attach`.")
    compose: ComposeSettings = Field(default_factory=ComposeSettings)
    proxy: Literal["auto", "toxiproxy", "built-in"] = "auto"
    airflow: AirflowSettings = Field(default_factory=AirflowSettings)
    dags: Folder
    plugins: Folder | None = Field(None, description="By default plugins/, if there is one.")
    variables: Annotated[dict[Name, Text], BeforeValidator(read_variables), written_as("object", "string")] = Field(
        {}, description="Airflow Variables, or the path of a JSON file of them."
    )
    env: dict[EnvName, Text] = Field({}, description="Values may hold placeholders such as ${WAREHOUSE_URL}.")
    connections: dict[Name, Connection] = Field({}, description="Other connections, by conn id.")  # a URI or JSON
    pools: dict[Name, Annotated[int, Field(ge=-1)]] = Field({}, description="The slots of each pool.")
    allow_hosts: Several[Host] = Field((), description="Real hosts that tasks may reach.")
    warehouse: WarehouseSettings = Field(default_factory=WarehouseSettings)
    tables: dict[Name, TableRule] = Field({}, description="How each table is compared with the clean run's.")
    services: dict[Name, Service] = Field({}, description="Recording services, by conn id.")
    # Kept as written: a relative one lies in each lane's working folder.
    outputs: Several[Output] = Field((), description="Folders whose files count as output.")
    xcom_limit: Size | None = Field(None, description="A larger XCom is a finding.")  # bytes
    stuck_after: PositiveDuration = Field(60, description="How long a healed run may make no progress.")
    extensions: Several[File] = Field((), description="Python files that define your own checks and faults.")

    @classmethod
    def _from_keys(cls, written: dict[str, Any]) -> dict[str, Any]:
        # An attached Airflow has its own DAG folder, and none need be here.
        return written | {"dags": "."} if written.get("deployment") == "attach" else written

    @property
    def has_s3(self) -> bool:
        return any(service.kind == "s3" for service in self.services.values())

    @property
    def chosen_proxy(self) -> str:
        chosen = os.environ.get("AIRFLOW_CHAOS_PROXY") or self.proxy
        if chosen not in ("auto", "toxiproxy", "built-in"):
            raise InputError(f"AIRFLOW_CHAOS_PROXY is {chosen!r}. Set it to auto, toxiproxy or built-in.")
        return chosen

    def require_own_stack(self) -> None:
        if self.deployment == "attach":
            raise InputError(
                "This command needs an Airflow that the harness starts, and chaos.yaml has `deployment: attach`, "
                "which serves only `run`. Use --config to give a file with `deployment: native` or `compose`."
            )

    @model_validator(mode="after")
    def _can_be_attached(self) -> Self:
        if self.deployment != "attach":
            return self
        if self.attach is None:
            raise Mistake("this needs the key `attach`, with Airflow's `url`", location=("deployment",))
        for key in ("services", "outputs", "xcom_limit"):
            if getattr(self, key):
                raise Mistake("attach sees no requests, files or XCom to check", remedy="Remove it.", location=(key,))
        return self

    @model_validator(mode="after")
    def _names_mean_one_thing(self) -> Self:
        for name in self.services:
            if name in BUILT_IN_TARGETS:
                raise Mistake(
                    "faults already have a target named", name, remedy="Rename it.", location=("services", name)
                )
        owners = dict.fromkeys(self.warehouse.conn_ids, "warehouse.conn_ids")
        for key, conn_ids in (("services", self.services), ("connections", self.connections)):
            for conn_id in conn_ids:
                if (owner := owners.setdefault(conn_id, key)) != key:
                    raise Mistake(
                        f"`{owner}` already has the conn id", conn_id, remedy="Keep one.", location=(key, conn_id)
                    )
        return self

"""The clues in Astro's settings, Compose files and dbt profiles. No password or token is taken from them."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from airflow_chaos.starter.layout import Layout, read
from airflow_chaos.starter.needs import PARTS, POSTGRES, Needs

_SECRET_NAME = re.compile(r"pass|pwd|secret|token|key|credential|auth|webhook|dsn", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"://[^/\s]*@|pass|secret|token|key|credential|hooks\.", re.IGNORECASE)
_ENV_VAR = re.compile(r"""env_var\(\s*['"](\w+)""")


def read_settings(layout: Layout, needs: Needs) -> None:
    for file in layout.named("airflow_settings.yaml"):
        _astro(_mapping(_load(file).get("airflow")), needs)
    for file in layout.named("*compose*.y*ml", "Dockerfile"):
        _environment(read(file), needs)
    for file in layout.named("profiles.yml"):
        for profile in map(_mapping, _load(file).values()):
            for output in map(_mapping, _mapping(profile.get("outputs")).values()):
                if output.get("type") == POSTGRES:
                    _dbt_output(output, needs)


def _astro(settings: dict[str, Any], needs: Needs) -> None:
    for entry in map(_mapping, settings.get("connections") or ()):
        if (conn_id := entry.get("conn_id")) and entry.get("conn_type"):
            _connection(str(conn_id), str(entry["conn_type"]), entry.get("conn_schema"), needs)
    for entry in map(_mapping, settings.get("pools") or ()):
        if entry.get("pool_name") and isinstance(entry.get("pool_slot"), int):
            needs.pools[str(entry["pool_name"])] = entry["pool_slot"]
    for entry in map(_mapping, settings.get("variables") or ()):
        if entry.get("variable_name"):
            _variable(str(entry["variable_name"]), entry.get("variable_value"), needs)


def _environment(text: str, needs: Needs) -> None:
    for kind, name, value in re.findall(r"(?m)^[^#\n]*\bAIRFLOW_(CONN|VAR)_(\w+) *[:= ] *(.+)", text):
        value = value.strip().strip("'\"")
        if kind == "VAR" and "${" not in value:
            _variable(next((key for key in needs.variables if key.upper() == name), name.lower()), value, needs)
        elif kind == "CONN" and (uri := re.fullmatch(r"(\w+)[\w+-]*://[^/]*(/.*)?", value)):
            conn_id = next((key for key in needs.connections if key.upper() == name), name.lower())
            _connection(conn_id, uri[1], urlsplit(uri[2] or "").path.strip("/"), needs)


def _connection(conn_id: str, kind: str, database: object, needs: Needs) -> None:
    needs.connections[conn_id] = {"postgresql": POSTGRES, "https": "http"}.get(kind, kind)
    if needs.connections[conn_id] == POSTGRES and database and re.fullmatch(r"[\w-]+", str(database)):
        needs.database_of[conn_id] = str(database)


def _variable(name: str, value: object, needs: Needs) -> None:
    if value is None or _SECRET_NAME.search(name) or _SECRET_VALUE.search(json.dumps(value, default=str)):
        return
    needs.values[name] = value


def _dbt_output(output: dict[str, Any], needs: Needs) -> None:
    database = output.get("dbname") or output.get("database")
    needs.address(str(output.get("host")), output.get("port"), str(database or ""))
    for key, value in output.items():
        if variable := _ENV_VAR.search(str(value)):
            needs.environment(variable[1], required="," not in str(value), part=PARTS.get(key))


def _load(file: Path) -> dict[str, Any]:
    try:
        return _mapping(YAML(typ="safe").load(read(file)))
    except YAMLError:
        return {}  # not this tool's file to judge; what it would have told shows as missing


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}

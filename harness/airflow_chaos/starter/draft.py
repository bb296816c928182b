"""The first chaos.yaml of a project, and what its author has still to add."""

import io
import re
import textwrap
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from airflow_chaos.errors import InputError
from airflow_chaos.scenario.vocabulary import BUILT_IN_TARGETS
from airflow_chaos.stack.releases import resolve_version
from airflow_chaos.starter.layout import Layout, read
from airflow_chaos.starter.needs import POSTGRES, Needs
from airflow_chaos.starter.python_source import read_python
from airflow_chaos.starter.settings_files import read_settings

_OLDEST_AIRFLOW = "2.11"
_INSTALLED_PROVIDERS = {"postgres", "http", "standard", "common", "smtp"}
# Images of Airflow come with these, so a project that runs on one often does not list them.
_OFTEN_UNLISTED = ("pandas", "numpy", "pyarrow", "boto3")
_LOG_TABLE = re.compile(r"(?i)\bcreate\s+table\s+(?:if\s+not\s+exists\s+)?((?:\w+\.)?(?:\w+_)?(?:audit|logs?))\s*\(")


class Draft:
    def __init__(self, root: Path) -> None:
        self.to_do: list[str] = []
        self._layout, self._needs = Layout(root), Needs()
        code = self._layout.code
        read_python((text for file, text in code.items() if file.suffix == ".py"), self._needs)
        for text in (text for file, text in code.items() if file.suffix != ".py"):
            self._needs.read_text(text)
            for conn_id in re.findall(r"""conn_id: *['"]?([\w.-]+)""", text):
                self._needs.connection(conn_id, None)
        for file in self._layout.named("*.sql"):
            self._needs.read_text(" ".join(re.findall(r"\{\{.*?\}\}", read(file))))
        read_settings(self._layout, self._needs)
        settings = {
            **self._folders(),
            "airflow": self._airflow(),
            "warehouse": self._warehouse(),
            "services": self._services(),
            "connections": self._other_connections(),
            "variables": self._variables(),
            "env": self._env(),
            "pools": self._needs.pools,
        }
        self.settings = _without_empty(settings)
        schema = "\n".join(map(read, self._layout.setup_files(self._needs.sql_files)))
        if logs := sorted(set(_LOG_TABLE.findall(schema))):
            self.to_do.append(
                f"If tasks add a row to {' or '.join(logs)} on every try, and are meant to, "
                f"say so: `tables: {{{logs[0]}: {{append_only: true}}}}`."
            )
        if self._needs.writes_files:
            self.to_do.append("Tasks write files. If any are the DAG's output, list their folders under `outputs`.")

    @property
    def text(self) -> str:
        yaml, text = YAML(typ="safe", pure=True), io.StringIO()
        yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
        yaml.width = 120
        yaml.dump(self.settings, text)
        notes = [
            textwrap.fill(note, 118, break_on_hyphens=False, initial_indent="# To do: ", subsequent_indent="#   ")
            for note in self.to_do
        ]
        return "\n".join(["# What airflow-chaos gives your DAGs in place of production.", text.getvalue(), *notes, ""])

    def _folders(self) -> dict[str, str]:
        found = {"dags": self._layout.dags, "plugins": self._layout.beside_dags("plugins")}
        return {key: name for key, path in found.items() if path and (name := self._layout.relative(path)) != key}

    def _airflow(self) -> dict[str, str | None]:
        version, requirements = self._layout.airflow_version(), self._layout.beside_dags("requirements.txt")
        try:
            resolve_version(version or _OLDEST_AIRFLOW)
        except InputError:
            self.to_do.append(f"Airflow {version} is not supported, so `airflow.version` is {_OLDEST_AIRFLOW}.")
            version = _OLDEST_AIRFLOW
        imports = sorted(self._needs.imports)
        providers = {name.split(".")[2] for name in imports if name.startswith("airflow.providers.")}
        packages = [f"apache-airflow-providers-{name}" for name in sorted(providers - _INSTALLED_PROVIDERS)]
        packages += [name for name in _OFTEN_UNLISTED if name in {each.split(".")[0] for each in imports}]
        listed = read(requirements).lower().replace("_", "-") if requirements else ""
        if unlisted := [name for name in packages if name not in listed]:
            self.to_do.append(
                f"Tasks import {', '.join(unlisted)}. Unless another requirement brings them, "
                "list them in requirements.txt or in a file named by `airflow.requirements`."
            )
        path = self._layout.relative(requirements) if requirements else None
        return {"version": version, "requirements": None if path == "requirements.txt" else path}

    def _conn_ids(self, *kinds: str) -> list[str]:
        return sorted(conn_id for conn_id in self._needs.connections if self._needs.kind_of(conn_id) in kinds)

    def _warehouse(self) -> dict[str, Any]:
        needs, conn_ids = self._needs, self._conn_ids(POSTGRES)
        databases = list(dict.fromkeys([*needs.database_of.values(), *needs.databases]))
        setup: dict[str, list[str]] = {}
        for name in map(self._layout.relative, self._layout.setup_files(needs.sql_files)):
            named = [it for it in databases if re.search(rf"(?<![a-z0-9]){re.escape(it)}(?![a-z0-9])", name)]
            setup.setdefault(max(named, key=len, default=(*databases, "")[0]), []).append(name)
        if not setup:
            self.to_do.append(
                "The warehouse starts empty. Unless the DAGs create their own tables and rows, "
                "list SQL files with the schema and some source rows under `warehouse.setup`."
            )
        if len(databases) < 2:
            files = next(iter(setup.values()), None)
            return {"conn_ids": conn_ids, "databases": databases, "setup": files} | self._aliases()
        if unplaced := [conn_id for conn_id in conn_ids if conn_id not in needs.database_of]:
            self.to_do.append(f"Check the database of {', '.join(unplaced)} under `warehouse.conn_ids`, and `setup`.")
        by_database = {it: needs.database_of.get(it, it if it in databases else databases[0]) for it in conn_ids}
        return {"conn_ids": by_database, "databases": databases, "setup": setup} | self._aliases()

    def _aliases(self) -> dict[str, list[str]]:
        return {"aliases": sorted(set(self._needs.aliases))}

    def _services(self) -> dict[str, Any]:
        needs = self._needs
        services: dict[str, Any] = {conn_id: {"kind": "http"} for conn_id in self._conn_ids("http")}
        for host in sorted(set(needs.web_hosts)):
            services.setdefault(re.sub(r"\W", "_", host), {"kind": "http", "aliases": [host]})
        if services:
            self.to_do.append(
                f"Recording services stand in for {', '.join(services)}. Give each the replies that tasks read, "
                "under `routes`."
            )
        for conn_id in self._conn_ids("aws") or ["aws_default"] * ("boto3" in needs.imports):
            services[conn_id] = _without_empty({"kind": "s3", "buckets": sorted(set(needs.buckets))})
        return {name: service for name, service in services.items() if name not in BUILT_IN_TARGETS}

    def _other_connections(self) -> dict[str, str]:
        known = self._conn_ids(POSTGRES, "http", "aws", "fs")
        if others := [f"{it} ({self._needs.kind_of(it)})" for it in sorted(self._needs.connections) if it not in known]:
            self.to_do.append(
                f"The stack has no stand-in for {', '.join(others)}. Define each under `connections`, "
                "and if it is a test system that tasks may reach, add its host to `allow_hosts`."
            )
        return {conn_id: "fs://" for conn_id in self._conn_ids("fs") if conn_id != "fs_default"}

    def _variables(self) -> dict[str, object] | str:
        needs = self._needs
        if not needs.values and (files := self._layout.named("variables.json")):
            return self._layout.relative(files[0])
        if missing := sorted(needs.variables - needs.values.keys()):
            self.to_do.append(f"Give test values under `variables` to: {', '.join(missing)}.")
        return needs.values

    def _env(self) -> dict[str, str]:
        if missing := sorted(self._needs.env - self._needs.dsn_parts.keys()):
            self.to_do.append(f"Tasks inherit no environment. Give test values under `env` to: {', '.join(missing)}.")
        return {name: f"${{WAREHOUSE_{part}}}" for name, part in sorted(self._needs.dsn_parts.items())}


def _without_empty(settings: dict[str, Any]) -> dict[str, Any]:
    """Two levels deep, which leaves an empty Variable alone."""
    inner = {
        key: {name: it for name, it in value.items() if it} if key in ("airflow", "warehouse") else value
        for key, value in settings.items()
    }
    return {key: value for key, value in inner.items() if value}

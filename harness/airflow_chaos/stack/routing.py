"""The environment variables that point a task's unedited connections at its lane."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow_chaos.agent.guard.policy import NO_LANE_PORT
from airflow_chaos.agent.image_home import moved_to
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.ports import HOST
from airflow_chaos.stack.postgres import USER


@dataclass(frozen=True)
class Endpoint:
    """A service as a task sees it."""

    connection: dict[str, Any]
    environment: dict[str, str]


def task_environment(
    project: Project,
    *,
    ports: Mapping[str, int],
    password: str,
    work: Path,
    home: Path,
    stack_ports: tuple[int, ...],
    services: Mapping[str, Endpoint] = {},
) -> dict[str, str]:
    """With no `ports`, it is the environment in which DAGs are parsed: the same names, leading nowhere."""
    port = ports.get("warehouse", NO_LANE_PORT)
    database = project.warehouse.databases[0]
    placeholders = {
        "WAREHOUSE_URL": f"postgresql://{USER}:{password}@{HOST}:{port}/{quote(database)}",
        "WAREHOUSE_HOST": HOST,
        "WAREHOUSE_PORT": str(port),
        "WAREHOUSE_USER": USER,
        "WAREHOUSE_PASSWORD": password,
        "WAREHOUSE_DATABASE": database,
        "CHAOS_WORKDIR": str(work),
        **{f"{name.upper()}_URL": f"http://{HOST}:{ports.get(name, NO_LANE_PORT)}" for name in project.services},
    }

    def fill(text: str) -> str:
        return re.sub(r"\$\{([^}]+)\}", lambda match: placeholders.get(match[1], match[0]), moved_to(str(home), text))

    login = {"conn_type": "postgres", "host": HOST, "port": port, "login": USER, "password": password}
    connections = {
        "fs_default": json.dumps({"conn_type": "fs"}),
        **{name: json.dumps(login | {"schema": schema}) for name, schema in project.warehouse.conn_ids.items()},
        **{name: json.dumps(service.connection) for name, service in services.items()},
        **{name: fill(value) for name, value in project.connections.items()},
    }
    aliases = dict.fromkeys(project.warehouse.aliases, "warehouse")
    for name, settings in project.services.items():
        aliases |= dict.fromkeys(settings.aliases, name)
    routes = {
        "targets": {name: {"port": number, "password": password} for name, number in ports.items()},
        "aliases": aliases,
        "stack": stack_ports,
        "allow": project.allow_hosts,
    }
    return {
        **{name: value for service in services.values() for name, value in service.environment.items()},
        **{name: fill(value) for name, value in project.env.items()},
        **{f"AIRFLOW_CONN_{name.upper()}": value for name, value in connections.items()},
        "AIRFLOW_CHAOS_ROUTES": json.dumps(routes),
        "CHAOS_WORKDIR": str(work),
    }

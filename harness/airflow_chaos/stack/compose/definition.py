"""docker-compose.yaml and the user's override file, reduced to what holds under the harness too."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow_chaos.errors import InputError, StackError
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.compose.engine import compose, output_of
from airflow_chaos.stack.releases import resolve_version

FILE = Path(__file__).with_name("docker-compose.yaml")
AIRFLOW_SERVICES = ("migrate", "api-server", "scheduler", "dag-processor", "triggerer", "worker")

Service = dict[str, Any]
# Every run has a network and names of its own, and publishes nothing.
_NEVER_KEPT = ("ports", "container_name", "network_mode", "profiles", "restart")
_SET_BY_THE_HARNESS = ("command", "user", "networks", "hostname", "depends_on", "healthcheck")
# Containers that join another's network cannot have these, so the scheduler's go to that other.
NETWORK_KEYS = ("extra_hosts", "dns", "dns_search")


@dataclass(frozen=True)
class Definition:
    services: dict[str, Service]  # those of docker-compose.yaml
    added: dict[str, Service]  # those that only the override file has
    resources: dict[str, dict[str, Any]]  # volumes, configs and secrets
    route_out: bool


def bind(source: Path, target: Path | None = None, read_only: bool = False) -> dict[str, Any]:
    paths = {"source": escaped(str(source)), "target": escaped(str(target or source))}
    return {"type": "bind", **paths, "read_only": read_only, "bind": {"create_host_path": False}}


def escaped(text: str) -> str:
    return text.replace("$", "$$")


def read_definition(project: Project) -> Definition:
    by_hand = merged = _resolve(project, FILE)
    if override := project.compose.override:
        try:
            merged = _resolve(project, FILE, override)
        except StackError as error:
            raise InputError(f"Correct {override}. {error}") from None
    return reduce(project, by_hand, merged)


def _resolve(project: Project, *files: Path) -> dict[str, Any]:
    command = compose("airflow-chaos", project.root, *files, profiles=["celery"]).docker_compose_command()
    command += ["config", "--format", "json"]
    resolved: dict[str, Any] = json.loads(output_of(command, "Compose could not read its files"))
    return resolved


def reduce(project: Project, by_hand: dict[str, Any], merged: dict[str, Any]) -> Definition:
    """Both are Compose's own resolved form: of docker-compose.yaml, and of that with the override file."""
    services, added = {}, {}
    for name, written in merged["services"].items():
        service = {key: value for key, value in written.items() if key not in _NEVER_KEPT and value is not None}
        if name in by_hand["services"]:
            services[name] = _users_part(name, service, by_hand["services"][name], project)
        else:
            waits = {it: how for it, how in service.get("depends_on", {}).items() if it not in by_hand["services"]}
            network = {"default": service.get("networks", {}).get("default")}
            added[name] = service | {"depends_on": waits, "networks": network}
    resources = {
        kind: {
            name: {key: value for key, value in resource.items() if key != "name" or resource.get("external")}
            for name, resource in merged.get(kind, {}).items()
        }
        for kind in ("volumes", "configs", "secrets")
    }
    route_out = any(host.rsplit(":", 1)[0] not in added for host in project.allow_hosts)
    return Definition(services, added, resources, route_out)


def _users_part(name: str, service: Service, by_hand: Service, project: Project) -> Service:
    if "build" in service:
        raise InputError(
            f"{project.compose.override} gives {name} a `build`. Build that image first, and name it instead: "
            "Airflow's under `compose.image` in chaos.yaml, any other under its service's `image`."
        )
    kept = {key: value for key, value in service.items() if key not in _SET_BY_THE_HARNESS}
    for key in ("volumes", "configs"):
        kept[key] = [item for item in service.get(key, ()) if item not in by_hand.get(key, ())]
    kept["environment"] = {
        variable: value
        for variable, value in service.get("environment", {}).items()
        if value != by_hand.get("environment", {}).get(variable) or variable == "DUMB_INIT_SETSID"
    }
    if name in AIRFLOW_SERVICES:
        kept["volumes"] += [bind(Path(folder)) for folder in project.outputs if Path(folder).is_absolute()]
        if project.compose.image:
            kept["image"] = project.compose.image
        elif "version" in project.airflow.model_fields_set and service["image"].startswith("apache/airflow:"):
            kept["image"] = f"apache/airflow:{resolve_version(project.airflow.version)}"
    return kept

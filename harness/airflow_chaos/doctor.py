"""What this machine has, what a first run would download, and what stands in its way."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NoReturn

import psutil

from airflow_chaos.errors import ChaosError
from airflow_chaos.runner.options import Options
from airflow_chaos.scenario.files import find_config, scenario_files
from airflow_chaos.scenario.loading import load_scenarios
from airflow_chaos.scenario.project import Project
from airflow_chaos.selection import project_of, with_version
from airflow_chaos.stack.cache import Say, cache_folder
from airflow_chaos.stack.environment import airflow_python, installed_version
from airflow_chaos.stack.moto import moto_python
from airflow_chaos.stack.programs import find_postgres, find_redis, find_toxiproxy, postgres_version
from airflow_chaos.stack.releases import resolve_version
from airflow_chaos.wording import count

_GB = 1024**3


@dataclass(frozen=True)
class Line:
    status: Literal["ok", "download", "warning", "problem"]
    subject: str
    text: str
    exit_code: int = 0


class _WouldInstall(Exception):
    pass


def _stop(_: str) -> NoReturn:
    """Every installer announces itself before it does anything, so this stops it there."""
    raise _WouldInstall


def examine(options: Options) -> Iterator[Line]:
    here = Path.cwd()
    project = with_version(Project(root=here, dags=here), options)  # if there is none, or it will not load
    if options.config or find_config(here) or (here / "dags").is_dir():
        try:
            project = project_of(options)
            scenarios = load_scenarios(list(scenario_files(project.root / "scenarios")), project)
            yield Line("ok", "Project", f"{project.root}, with {count(len(scenarios), 'scenario')}")
        except ChaosError as error:
            yield Line("problem", "Project", str(error), error.exit_code)
    else:
        yield Line("warning", "Project", "There is no chaos.yaml or dags folder here. `airflow-chaos init` writes one.")
    yield from _machine()
    yield from _programs(project)


def _machine() -> Iterator[Line]:
    free = psutil.virtual_memory().available / _GB
    text = f"{count(os.cpu_count() or 1, 'core')}, {free:.1f} GB of memory available"
    yield Line("ok", "Machine", text) if free >= 2 else Line("warning", "Machine", f"{text}. Try --jobs 2.")
    yield _folder("Cache", cache_folder(), "Set AIRFLOW_CHAOS_CACHE to a writable folder with free space.")
    yield _folder("Stacks", Path("/tmp"), "Stacks live there, so make it writable and free some space.")


def _folder(subject: str, folder: Path, remedy: str) -> Line:
    existing = next(place for place in (folder, *folder.parents) if os.path.exists(place))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        return Line("problem", subject, f"{folder} cannot be written. {remedy}", 3)
    free = shutil.disk_usage(existing).free / _GB
    text = f"{folder}, {free:.1f} GB free"
    return Line("ok", subject, text) if free >= 2 else Line("warning", subject, f"{text}. {remedy}")


def _programs(project: Project) -> Iterator[Line]:
    if project.has_s3:
        yield _program("moto", moto_python, "for S3, from your package index")
    if project.deployment == "compose":
        from airflow_chaos.stack.compose.engine import engine

        yield _program("Docker", lambda say: f"engine {engine().version()['Version']}", "")
        return
    if project.deployment == "attach":
        assert project.attach
        yield Line("ok", "Airflow", f"the one at {project.attach.url}, which was not contacted")
        if project.attach.warehouse and project.attach.warehouse.reset:
            yield _postgres()  # rows are compared on this machine
        return

    def airflow(say: Say) -> str:
        python = airflow_python(project, say)
        return f"{installed_version(python)}, in {python.parent.parent}"

    requirements = f" and {project.airflow.requirements.name}" if project.airflow.requirements else ""
    yield _program(
        "Airflow",
        airflow,
        f"apache-airflow {resolve_version(project.airflow.version)}{requirements}, from your package index",
    )
    yield _postgres()
    if project.chosen_proxy == "built-in":
        yield Line("ok", "Toxiproxy", "not needed, since the proxy is set to built-in")
    else:
        source = "its source, as a Go module, and Go from conda-forge if this machine has no 1.23 or newer"
        yield _program("Toxiproxy", find_toxiproxy, source)
    if project.airflow.executor == "celery":
        yield _program("Redis", find_redis, "from conda-forge")


def _postgres() -> Line:
    def find(say: Say) -> str:
        folder = find_postgres(say)
        return f"{postgres_version(folder)}, in {folder}"

    return _program("Postgres", find, "from conda-forge, since this machine has no version 14 or newer")


def _program(subject: str, find: Callable[[Say], object], download: str) -> Line:
    try:
        return Line("ok", subject, str(find(_stop)))
    except _WouldInstall:
        return Line("download", subject, download)
    except ChaosError as error:
        return Line("problem", subject, str(error), error.exit_code)

"""From files to models. Every mistake is an InputError that gives the file and the line."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from airflow_chaos.errors import InputError
from airflow_chaos.scenario.document import Node, error_in, read_document
from airflow_chaos.scenario.extensions import load_extension
from airflow_chaos.scenario.files import CONFIG_NAME, find_config, scenario_files
from airflow_chaos.scenario.mistakes import Location, Mistake, missing_path, mistakes_in
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.needs import unmet_needs
from airflow_chaos.scenario.project import Project
from airflow_chaos.scenario.values import Written

Model = TypeVar("Model", bound=Written)


@dataclass(frozen=True)
class LoadedScenario:
    scenario: Scenario
    path: Path
    document: Node | None = field(default=None, repr=False)  # None for a scenario built in Python

    def error(self, location: Location, problem: str, value: object = None, choices: Iterable[str] = ()) -> InputError:
        """Reads "FILE:LINE: KEYS: PROBLEM 'VALUE'. Did you mean 'CHOICE'?"."""
        return error_in(self.path, self.document, [Mistake(problem, value, choices, location=location)])

    def refuse(self, mistakes: Iterable[Mistake]) -> None:
        """Raises InputError, unless there are none."""
        if found := list(mistakes):
            raise error_in(self.path, self.document, found)


def load_project(config: Path | None, start: Path) -> Project:
    """By default from the nearest chaos.yaml at or above `start`. With none, a `start` that has dags/ will do."""
    start = Path(os.path.abspath(start))
    config = config or find_config(start)
    if config:
        path = Path(os.path.abspath(start / config))
        if not path.exists():
            raise InputError(str(missing_path(path)))
        document = read_document(path)
    elif (start / "chaos.yml").exists():
        raise InputError(f"{start / 'chaos.yml'} is not read under that name. Rename it {CONFIG_NAME}.")
    elif (start / "dags").is_dir():
        path, document = start / CONFIG_NAME, Node(0, None)
    else:
        raise InputError(
            f"There is no {CONFIG_NAME} at or above {start}, and no dags folder in it. "
            "Run this from your Airflow project, write the file with `airflow-chaos init`, or pass --config."
        )
    root, written = path.parent, _keys_of(path, document)
    if "root" in written:
        raise error_in(path, document, [Mistake("unknown key", "root", remedy="Remove it.", location=("root",))])
    _default(written, "dags", "dags")
    _default(written, "plugins", "plugins" if (root / "plugins").is_dir() else None)
    if (root / "requirements.txt").is_file() and isinstance(airflow := _default(written, "airflow", {}), dict):
        airflow.setdefault("requirements", "requirements.txt")  # an empty value opts out
    project = _validate(Project, written | {"root": root}, path, document)
    for file in project.extensions:
        load_extension(file)
    return project


def load_scenarios(paths: Sequence[Path], project: Project) -> list[LoadedScenario]:
    """From files, and from the YAML files anywhere in folders. One InputError holds the mistakes of them all."""
    problems = [str(missing_path(path)) for path in paths if not path.exists()]
    found = (scenario_files(path) if path.is_dir() else [path] for path in paths if path.exists())
    files = {file.resolve(): file for each in found for file in each}
    by_name: dict[str, LoadedScenario] = {}
    for file in files.values():
        try:
            loaded = _load_scenario(file, project)
            if (first := by_name.setdefault(loaded.scenario.name, loaded)) is not loaded:
                problem, remedy = f"{first.path} already has the name", "Give each scenario a `name` of its own."
                loaded.refuse([Mistake(problem, loaded.scenario.name, remedy=remedy, location=("name",))])
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    return list(by_name.values())


def build_scenario(written: dict[str, Any], origin: Path, project: Project) -> LoadedScenario:
    """From the keys that a file would hold. Mistakes are reported against `origin`."""
    try:
        loaded = LoadedScenario(Scenario.model_validate(written), origin)
    except ValidationError as error:
        raise error_in(origin, None, mistakes_in(error, Scenario)) from None
    loaded.refuse(unmet_needs(loaded.scenario, project))
    return loaded


def _load_scenario(path: Path, project: Project) -> LoadedScenario:
    document = read_document(path)
    written = _keys_of(path, document)
    _default(written, "name", path.stem)
    loaded = LoadedScenario(_validate(Scenario, written, path, document), path, document)
    loaded.refuse(unmet_needs(loaded.scenario, project))
    return loaded


def _keys_of(path: Path, document: Node) -> dict[str, Any]:
    written = document.data()
    if not isinstance(written, dict | None):
        raise error_in(path, document, [Mistake("expected lines of `key: value`, not", written)])
    return written or {}


def _default(written: dict[str, Any], key: str, value: Any) -> Any:
    if written.get(key) is None:
        written[key] = value
    return written[key]


def _validate(model: type[Model], written: dict[str, Any], path: Path, document: Node) -> Model:
    try:
        return model.model_validate(written, context=path.parent, by_alias=True, by_name=False)
    except ValidationError as error:
        raise error_in(path, document, mistakes_in(error, model)) from None

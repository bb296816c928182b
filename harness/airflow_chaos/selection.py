"""The project and the scenarios that a command's options choose."""

from collections.abc import Sequence
from pathlib import Path

from airflow_chaos.errors import InputError
from airflow_chaos.runner.options import PLATFORM_SUITE, Options
from airflow_chaos.scenario.files import find_config
from airflow_chaos.scenario.loading import LoadedScenario, load_project, load_scenarios
from airflow_chaos.scenario.project import Project


def project_of(options: Options) -> Project:
    return with_version(load_project(options.config, Path.cwd()), options)


def platform_project(options: Options) -> Project:
    """The built-in DAGs, on the Airflow that the user's chaos.yaml describes, if there is one."""
    project = load_project(None, PLATFORM_SUITE)
    if options.config or find_config(Path.cwd()):
        own = project_of(options)
        own.require_own_stack()
        project = project.model_copy(
            update={key: getattr(own, key) for key in ("airflow", "proxy", "deployment", "compose")}
        )
    return with_version(project, options)


def with_version(project: Project, options: Options) -> Project:
    if options.airflow is None:
        return project
    airflow = project.airflow.model_copy(update={"version": options.airflow, "python": None})
    return project.model_copy(update={"airflow": airflow})


def select_scenarios(paths: Sequence[Path] | None, project: Project, options: Options) -> list[LoadedScenario]:
    paths = paths or [project.root / "scenarios"]
    if found := load_scenarios(paths, project):
        return options.share_of(_matching(found, options))
    raise InputError(
        f"Nothing is selected: there is no .yaml or .yml scenario in {', '.join(map(str, paths))}. "
        "Write one, or use `airflow-chaos explore --all`, which needs none."
    )


def select_platform(project: Project, options: Options) -> list[LoadedScenario]:
    """Those that this version and executor can carry out."""
    folders = ["scenarios", "celery"] if project.airflow.executor == "celery" else ["scenarios"]
    chosen = _matching(load_scenarios([PLATFORM_SUITE / folder for folder in folders], project), options)
    is_airflow_2 = project.airflow.version.lstrip("v").startswith("2")
    possible = [it for it in chosen if not (is_airflow_2 and "airflow-3" in it.scenario.tags)]
    if not possible:
        raise InputError(f"Nothing is selected: the scenarios that match -k {options.keyword!r} need Airflow 3.")
    return [it for it in options.share_of(chosen) if it in possible]  # a shard is the same on every version


def _matching(found: Sequence[LoadedScenario], options: Options) -> list[LoadedScenario]:
    chosen = options.matching(
        found, lambda it: " ".join((it.scenario.name, it.path.stem, it.scenario.dag, *it.scenario.tags))
    )
    if not chosen:
        raise InputError(f"Nothing is selected: none of the {len(found)} scenarios matches -k {options.keyword!r}.")
    return chosen

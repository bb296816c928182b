"""Options that several commands take, and what follows from them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_chaos.errors import InputError
from airflow_chaos.runner.options import PLATFORM_SUITE, Options, default_jobs

if TYPE_CHECKING:
    from airflow_chaos.scenario.loading import LoadedScenario
    from airflow_chaos.scenario.project import Project

Paths = Annotated[list[Path] | None, typer.Argument(help="Scenario files or folders. Default: scenarios/")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Default: the nearest chaos.yaml.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder under reports/.")]
AirflowVersion = Annotated[str | None, typer.Option(metavar="VERSION", help="Default: the one in chaos.yaml.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", min=1, max=128, help="Scenarios at once. Default: 4 per core.")]
RealTime = Annotated[bool, typer.Option("--real-time", help="Sit through every wait instead of skipping it.")]
Keyword = Annotated[str | None, typer.Option("-k", metavar="TEXT", help="Only names, DAGs or tags that hold TEXT.")]
Shard = Annotated[str | None, typer.Option(metavar="I/N", help="Run the Ith of N equal parts.")]


def make_options(
    config: Path | None,
    out: Path | None = None,
    airflow: str | None = None,
    jobs: int | None = None,
    real_time: bool = False,
    keyword: str | None = None,
    shard: str | None = None,
) -> Options:
    parts = None
    if shard is not None:
        match = re.fullmatch(r"(\d+)/(\d+)", shard)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard {shard} is not I/N with I from 1 to N. Write it as --shard 2/4.")
        parts = int(match[1]), int(match[2])
    return Options(config, out, airflow, jobs or default_jobs(), real_time, keyword, parts)


def project_of(options: Options) -> "Project":
    from airflow_chaos.scenario.loading import load_project

    return _with_version(load_project(options.config, Path.cwd()), options)


def platform_project(options: Options) -> "Project":
    """The built-in DAGs, on the Airflow that the user's chaos.yaml describes, if there is one."""
    from airflow_chaos.scenario.loading import load_project

    project = load_project(PLATFORM_SUITE / "chaos.yaml", PLATFORM_SUITE)
    if options.config or any((folder / "chaos.yaml").exists() for folder in (Path.cwd(), *Path.cwd().parents)):
        own = project_of(options)
        own.require_own_stack()
        project = project.model_copy(
            update={key: getattr(own, key) for key in ("airflow", "proxy", "deployment", "compose")}
        )
    return _with_version(project, options)


def _with_version(project: "Project", options: Options) -> "Project":
    if options.airflow is None:
        return project
    airflow = project.airflow.model_copy(update={"version": options.airflow, "python": None})
    return project.model_copy(update={"airflow": airflow})


def select_platform(project: "Project", options: Options) -> "list[LoadedScenario]":
    """Those that this version and executor can carry out."""
    folders = ["scenarios", "celery"] if project.airflow.executor == "celery" else ["scenarios"]
    chosen = select_scenarios([PLATFORM_SUITE / folder for folder in folders], project, options)
    is_airflow_2 = project.airflow.version.lstrip("v").startswith("2")
    return [loaded for loaded in chosen if not (is_airflow_2 and "airflow-3" in loaded.scenario.tags)]


def select_scenarios(paths: Sequence[Path] | None, project: "Project", options: Options) -> "list[LoadedScenario]":
    from airflow_chaos.scenario.loading import load_scenarios

    found = load_scenarios(paths or [project.root / "scenarios"], project)
    chosen = options.matching(
        found, lambda it: " ".join((it.scenario.name, it.path.stem, it.scenario.dag, *it.scenario.tags))
    )
    if not chosen:
        raise InputError(f"Nothing is selected: none of the {len(found)} scenarios matches -k {options.keyword!r}.")
    return options.share_of(chosen)

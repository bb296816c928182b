"""`run`."""

from typing import Annotated

import typer

from airflow_chaos.cli.app import app
from airflow_chaos.cli.shared import (
    AirflowVersion,
    Config,
    Jobs,
    Keyword,
    Out,
    Paths,
    Platform,
    RealTime,
    Shard,
    make_options,
)
from airflow_chaos.errors import InputError


@app.command()
def run(
    paths: Paths = None,
    platform: Platform = False,
    config: Config = None,
    out: Out = None,
    airflow: AirflowVersion = None,
    jobs: Jobs = None,
    real_time: RealTime = False,
    keyword: Keyword = None,
    shard: Shard = None,
    repeat: Annotated[
        int, typer.Option(metavar="N", min=1, help="Run each scenario N times, to expose flaky ones.")
    ] = 1,
) -> None:
    """Run scenarios."""
    from airflow_chaos.selection import platform_project, project_of, select_platform, select_scenarios

    options = make_options(config, out, airflow, jobs, real_time, keyword, shard)
    if platform and paths:
        raise InputError("--platform brings its own scenarios. Leave out the paths, and choose among them with -k.")
    project = platform_project(options) if platform else project_of(options)
    scenarios = select_platform(project, options) if platform else select_scenarios(paths, project, options)

    from airflow_chaos.report.terminal import Terminal
    from airflow_chaos.runner.command import run_command
    from airflow_chaos.runner.run import run_scenarios

    with Terminal() as terminal:
        work = (lambda session: run_scenarios(session, scenarios, repeat)) if scenarios else None
        raise typer.Exit(run_command("run", project, options, terminal, work).exit_code)

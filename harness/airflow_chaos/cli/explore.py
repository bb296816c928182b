"""`explore`."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from airflow_chaos.cli.app import app
from airflow_chaos.cli.shared import AirflowVersion, Config, Jobs, Out, RealTime, Shard, make_options
from airflow_chaos.errors import InputError


@app.command()
def explore(
    dag_ids: Annotated[list[str] | None, typer.Argument(metavar="[DAG_ID]...", help="The DAGs to test.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Test every DAG.")] = False,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Cut every commit and mapped instance, not three of a kind.")
    ] = False,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An earlier results.json. Only new defects fail.")
    ] = None,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, help="Try each cut N times.")] = 1,
    date: Annotated[
        str | None, typer.Option("--date", metavar="DATE", help="The logical date. Default: the latest past run.")
    ] = None,
    conf: Annotated[str | None, typer.Option(metavar="JSON", help="The conf of each run.")] = None,
    config: Config = None,
    out: Out = None,
    airflow: AirflowVersion = None,
    jobs: Jobs = None,
    real_time: RealTime = False,
    keyword: Annotated[str | None, typer.Option("-k", metavar="TEXT", help="Only cuts whose name holds TEXT.")] = None,
    shard: Shard = None,
) -> None:
    """Find the tasks that are unsafe to retry. It needs no scenario."""
    from airflow_chaos.selection import project_of

    if bool(dag_ids) == everything:
        raise InputError("Name the DAGs to explore, or give --all, but not both.")
    options = make_options(config, out, airflow, jobs, real_time, keyword, shard)
    project = project_of(options)

    from airflow_chaos.explore import exploration
    from airflow_chaos.explore.baseline import load_baseline
    from airflow_chaos.report.terminal import Terminal
    from airflow_chaos.runner.command import run_command

    choices = exploration.Choices(
        exhaustive=exhaustive,
        repeat=repeat,
        known=load_baseline(baseline) if baseline else frozenset(),
        date=_past_date(date) if date else None,
        conf=_json_object(conf) if conf else {},
        words=(
            *["--exhaustive"] * exhaustive,
            *(("--date", date) if date else ()),
            *(("--conf", conf) if conf else ()),
        ),
    )
    with Terminal() as terminal:
        results = run_command(
            "explore",
            project,
            options,
            terminal,
            lambda session: exploration.explore(session, dag_ids or None, choices),
        )
    raise typer.Exit(results.exit_code)


def _past_date(text: str) -> datetime:
    from airflow_chaos.scenario.values import parse_moment

    try:
        date = parse_moment(text)
    except ValueError as error:
        raise InputError(f"--date: {error}") from None
    if date > datetime.now(UTC):
        raise InputError(f"--date {text} is in the future. Airflow would not run it, so choose a past date.")
    return date


def _json_object(text: str) -> dict[str, Any]:
    try:
        conf = json.loads(text)
    except ValueError:
        conf = None
    if not isinstance(conf, dict):
        raise InputError(f"""--conf {text} is not a JSON object. Write it as --conf '{{"region": "eu"}}'.""")
    return conf

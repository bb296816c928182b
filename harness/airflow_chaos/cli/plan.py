"""`plan`."""

from pathlib import Path
from typing import Annotated

import typer

from airflow_chaos.cli.app import app
from airflow_chaos.cli.shared import AirflowVersion, Config, Keyword, Paths, Shard, make_options
from airflow_chaos.errors import InputError
from airflow_chaos.scenario.durations import parse_duration
from airflow_chaos.scenario.files import scenario_files

TryTakes = Annotated[str, typer.Option(metavar="DURATION", help="How long one try takes, such as 3m.")]
PlanOut = Annotated[Path | None, typer.Option(metavar="DIR", help="Also write plan.json there.")]


@app.command()
def plan(
    paths: Paths = None,
    try_takes: TryTakes = "0s",
    config: Config = None,
    out: PlanOut = None,
    airflow: AirflowVersion = None,
    keyword: Keyword = None,
    shard: Shard = None,
) -> None:
    """Validate scenarios, and predict timelines and retry budgets, without running a task."""
    from airflow_chaos.selection import project_of, select_scenarios

    try:
        seconds = parse_duration(try_takes)
    except ValueError as error:
        raise InputError(f"--try-takes: {error}") from None
    options = make_options(config, out, airflow, keyword=keyword, shard=shard)
    project = project_of(options)
    every_dag = not (paths or keyword or shard)
    has_scenarios = any(scenario_files(project.root / "scenarios"))
    scenarios = select_scenarios(paths, project, options) if has_scenarios or not every_dag else []

    from airflow_chaos.plan.planning import make_plan
    from airflow_chaos.plan.text import plan_lines
    from airflow_chaos.report.terminal import Terminal
    from airflow_chaos.runner.command import run_interruptibly
    from airflow_chaos.stack.provision import provision

    terminal = Terminal()
    programs = provision(project, terminal.say)
    made = run_interruptibly(make_plan(project, programs, options, scenarios, seconds, every_dag))
    for line in plan_lines(made):
        terminal.say(line)
    if out:
        made.save(out)
    if made.import_errors:
        raise InputError("Some DAG files could not be imported, so their DAGs are not in the plan. Repair them.")

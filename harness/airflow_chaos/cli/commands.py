"""The commands and their options."""

import typer

from airflow_chaos.cli.shared import (
    AirflowVersion,
    Config,
    Jobs,
    Keyword,
    Out,
    Paths,
    RealTime,
    Shard,
    make_options,
    project_of,
    select_scenarios,
)

app = typer.Typer(
    help="Breaks a real Airflow and its warehouse on purpose, and checks the retries and the data.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    paths: Paths = None,
    config: Config = None,
    out: Out = None,
    airflow: AirflowVersion = None,
    jobs: Jobs = None,
    real_time: RealTime = False,
    keyword: Keyword = None,
    shard: Shard = None,
) -> None:
    """Run scenarios."""
    options = make_options(config, out, airflow, jobs, real_time, keyword, shard)
    project = project_of(options)
    scenarios = select_scenarios(paths, project, options)

    from airflow_chaos.report.terminal import Terminal
    from airflow_chaos.runner.command import run_command
    from airflow_chaos.runner.run import run_scenarios

    with Terminal() as terminal:
        work = (lambda session: run_scenarios(session, scenarios)) if scenarios else None
        raise typer.Exit(run_command("run", project, options, terminal, work).exit_code)


@app.command()
def up(config: Config = None, airflow: AirflowVersion = None, jobs: Jobs = None) -> None:
    """Keep a stack running, so that later commands start at once."""
    from airflow_chaos.runner.warm import keep_warm

    options = make_options(config, airflow=airflow, jobs=jobs)
    keep_warm(project_of(options), options, print)


@app.command()
def down(config: Config = None) -> None:
    """Remove the project's warm stacks."""
    from airflow_chaos.runner.warm import remove_warm

    remove_warm(project_of(make_options(config)), print)

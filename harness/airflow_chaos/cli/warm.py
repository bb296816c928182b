"""`up` and `down`."""

from airflow_chaos.cli.app import app
from airflow_chaos.cli.shared import AirflowVersion, Config, Jobs, make_options


@app.command()
def up(config: Config = None, airflow: AirflowVersion = None, jobs: Jobs = None) -> None:
    """Keep a stack running, so that later commands start at once."""
    from airflow_chaos.runner.warm import keep_warm
    from airflow_chaos.selection import project_of

    options = make_options(config, airflow=airflow, jobs=jobs)
    keep_warm(project_of(options), options, print)


@app.command()
def down(config: Config = None) -> None:
    """Remove the project's warm stacks."""
    from airflow_chaos.runner.warm import remove_warm
    from airflow_chaos.selection import project_of

    remove_warm(project_of(make_options(config)), print)

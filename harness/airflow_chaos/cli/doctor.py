"""`doctor` and `schema`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from airflow_chaos.cli.app import app
from airflow_chaos.cli.shared import AirflowVersion, Config, make_options, project_of


@app.command()
def doctor(config: Config = None, airflow: AirflowVersion = None) -> None:
    """Check this machine, and say what a first run will download. It installs nothing."""
    from airflow_chaos.doctor import examine
    from airflow_chaos.report.terminal import Terminal
    from airflow_chaos.scenario.files import find_config
    from airflow_chaos.scenario.project import AirflowSettings, Project

    here, terminal, lines = Path.cwd(), Terminal(), []
    has_project = config or find_config(here) or (here / "dags").is_dir()
    options = make_options(config, airflow=airflow)
    settings = AirflowSettings().model_copy(update={"version": airflow} if airflow else {})
    default = Project(root=here, dags=here, airflow=settings)
    for line in examine((lambda: project_of(options)) if has_project else None, default):
        terminal.say(f"{line.status:<9}{line.subject:<10}{line.text}")
        lines.append(line)
    code = max(line.exit_code for line in lines)
    if not code:
        downloads = any(line.status == "download" for line in lines)
        terminal.say(
            "\nReady. "
            + ("The first run downloads what is marked, once." if downloads else "Nothing will be downloaded.")
        )
    raise typer.Exit(code)


class SchemaOf(StrEnum):
    SCENARIO = "scenario"
    PROJECT = "project"


@app.command()
def schema(file: Annotated[SchemaOf, typer.Argument(help="A scenario file, or chaos.yaml.")]) -> None:
    """Print a JSON Schema, for an editor."""
    from airflow_chaos.scenario.schema import json_schema

    print(json.dumps(json_schema(file.value), indent=1))

"""`init`."""

from pathlib import Path
from typing import Annotated

import typer

from airflow_chaos.cli.app import app
from airflow_chaos.errors import InputError
from airflow_chaos.scenario.files import CONFIG_NAME


@app.command()
def init(
    github: Annotated[bool, typer.Option("--github", help="Also write a nightly GitHub Actions workflow.")] = False,
) -> None:
    """Write a first chaos.yaml for the Airflow project in this folder."""
    from airflow_chaos.starter.draft import Draft
    from airflow_chaos.workflow import write_workflow

    root = Path.cwd()
    config = root / CONFIG_NAME
    if not config.exists():
        draft = Draft(root)
        with config.open("x", encoding="utf-8") as file:
            file.write(draft.text)
        print(f"Wrote {config}:\n\n{draft.text}\nNext: airflow-chaos explore --all")
    elif not github:
        raise InputError(f"{config} already exists, and was left as it is. Edit it, or remove it to get a new one.")
    if github:
        print(
            f"Wrote {write_workflow(root)}\n"
            "It needs the repository variable AIRFLOW_CHAOS_SOURCE (Settings, Secrets and variables, Actions): "
            "the git URL or the wheel from which to install airflow-chaos."
        )

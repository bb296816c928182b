"""`schema`."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from airflow_chaos.cli.app import app


class SchemaOf(StrEnum):
    SCENARIO = "scenario"
    PROJECT = "project"


@app.command()
def schema(file: Annotated[SchemaOf, typer.Argument(help="A scenario file, or chaos.yaml.")]) -> None:
    """Print a JSON Schema, for an editor."""
    from airflow_chaos.scenario.schema import json_schema

    print(json.dumps(json_schema(file.value), indent=1))

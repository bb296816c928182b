"""Options that several commands take."""

import re
from pathlib import Path
from typing import Annotated

import typer

from airflow_chaos.errors import InputError
from airflow_chaos.runner.options import Options, default_jobs

Paths = Annotated[list[Path] | None, typer.Argument(help="Scenario files or folders. Default: scenarios/")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Default: the nearest chaos.yaml.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder under reports/.")]
AirflowVersion = Annotated[str | None, typer.Option(metavar="VERSION", help="Default: the one in chaos.yaml.")]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=128, help="Scenarios at once. Default: 4 per core, up to 16.")
]
RealTime = Annotated[bool, typer.Option("--real-time", help="Sit through every wait instead of skipping it.")]
Keyword = Annotated[str | None, typer.Option("-k", metavar="TEXT", help="Only names, DAGs or tags that hold TEXT.")]
Platform = Annotated[bool, typer.Option("--platform", help="Run the built-in scenarios that break Airflow itself.")]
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

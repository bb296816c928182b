"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

from airflow_chaos.cli.app import app
from airflow_chaos.cli.shared import Config
from airflow_chaos.errors import InputError
from airflow_chaos.scenario.files import find_config


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Output folders: shards, nights or both.")],
    recheck: Annotated[bool, typer.Option("--recheck", help="Judge the stored histories again.")] = False,
    config: Config = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: a new folder under reports/; for one DIR and no --recheck, DIR."),
    ] = None,
) -> None:
    """Render stored results again, merge shards, and show trends."""
    from airflow_chaos.report.files import write_reports, write_views
    from airflow_chaos.report.merging import group_nights, read_stored
    from airflow_chaos.report.terminal import Terminal
    from airflow_chaos.runner.out_path import choose_out_folder

    stored = read_stored(folders, whole=recheck)
    if recheck:
        from airflow_chaos.runner.recheck import recheck_results
        from airflow_chaos.scenario.loading import load_project

        if config or find_config(Path.cwd()):
            load_project(config, Path.cwd())  # for its own checks and faults
        stored = [(folder, recheck_results(results, folder)) for folder, results in stored]
    alone = len(stored) == 1 and not recheck
    folder = stored[0][0] if alone and out is None else choose_out_folder(Path.cwd(), out)
    in_place = folder.resolve() in dict(stored)
    if in_place and not alone:
        raise InputError(f"--out {out} holds results that this report is made from, and would lose them. Give another.")
    *earlier, latest = group_nights(stored, folder)
    (write_views if in_place else write_reports)(latest, folder, earlier)
    Terminal().summary(latest, folder)
    raise typer.Exit(latest.exit_code or 3 * latest.interrupted)

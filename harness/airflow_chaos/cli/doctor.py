"""`doctor`."""

import typer

from airflow_chaos.cli.app import app
from airflow_chaos.cli.shared import AirflowVersion, Config, make_options


@app.command()
def doctor(config: Config = None, airflow: AirflowVersion = None) -> None:
    """Check this machine, and say what a first run will download. It installs nothing."""
    from airflow_chaos.doctor import examine
    from airflow_chaos.report.terminal import Terminal

    terminal, lines = Terminal(), []
    for line in examine(make_options(config, airflow=airflow)):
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

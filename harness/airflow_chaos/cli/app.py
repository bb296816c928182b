"""The Typer application. Each command's module adds itself to it."""

import typer

app = typer.Typer(
    help="Breaks a real Airflow and its warehouse on purpose, and checks the retries and the data.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

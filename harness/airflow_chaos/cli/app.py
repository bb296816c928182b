"""The Typer application. Each command's module adds itself to it."""

from typing import Annotated

import typer

app = typer.Typer(
    help="Breaks a real Airflow and its warehouse on purpose, and checks the retries and the data.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("airflow-chaos"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass

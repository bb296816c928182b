"""The command line. Each command imports what it needs when it runs, so that `--help` stays quick."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys

from airflow_chaos.errors import ChaosError, Interrupted

_COMMANDS = ("init", "explore", "run", "plan", "compare", "report", "warm", "doctor", "schema")


def _interrupt(number: int, _: object) -> None:
    raise Interrupted(number)


def main() -> None:
    # Looking for garbage among what imports made, time and again and then at exit, is a quarter of a short command.
    gc.set_threshold(50_000, 2, 2)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names and rows may not fit the terminal's encoding
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        from airflow_chaos.cli.app import app

        for command in _COMMANDS:
            importlib.import_module(f"{__name__}.{command}")
        app()
    except Interrupted as interruption:
        print("Interrupted.", file=sys.stderr)
        sys.exit(interruption.exit_code)
    except ChaosError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    except Exception as error:
        if os.environ.get("AIRFLOW_CHAOS_DEBUG"):
            raise
        cause = f"{error}" if isinstance(error, OSError) else f"internal error: {error!r}"
        print(f"airflow-chaos: {cause}. Set AIRFLOW_CHAOS_DEBUG=1 to see where.", file=sys.stderr)
        sys.exit(3)

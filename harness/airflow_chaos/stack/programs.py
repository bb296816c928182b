"""Finding the programs that the stack runs."""

import shutil
from collections.abc import Callable
from pathlib import Path

from airflow_chaos.errors import StackError


def find_postgres(say: Callable[[str], None]) -> Path:
    """The folder that holds postgres, initdb and psql."""
    server = shutil.which("postgres")
    if server is None:
        raise StackError("Postgres is not on PATH. Install it.")
    return Path(server).resolve().parent

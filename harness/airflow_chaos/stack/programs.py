"""Finding the programs that the stack runs: the machine's own if it has them, else a cached download."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from glob import glob
from pathlib import Path

from airflow_chaos.errors import StackError
from airflow_chaos.stack.cache import Say, cached, run_installer
from airflow_chaos.stack.conda import conda_programs
from airflow_chaos.stack.postgres import owner

OLDEST_POSTGRES = 14
_POSTGRES_PROGRAMS = ("postgres", "initdb", "psql", "pg_dump")
_POSTGRES_PLACES = (
    "/usr/lib/postgresql/*/bin",  # Debian
    "/usr/pgsql-*/bin",  # Red Hat
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",  # Homebrew on Intel
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)
_TOXIPROXY_VERSION = "v2.11.0"
_TOXIPROXY_MODULE = f"github.com/Shopify/toxiproxy/v2/cmd/server@{_TOXIPROXY_VERSION}"


def find_postgres(say: Say) -> Path:
    """The folder that holds postgres, initdb, psql and pg_dump."""
    if found := next(filter(_is_usable, _postgres_folders()), None):
        return found
    folder = conda_programs("postgresql", f">={OLDEST_POSTGRES}", say)
    postgres_version(folder)  # fails, with the remedy, if the server's account cannot run it
    return folder


@cache
def postgres_version(folder: Path) -> str:
    """Such as "15.8". It is asked as the account that will run the server."""
    try:
        done = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True, cwd="/", **owner())
    except OSError as error:
        raise StackError(
            f"{folder / 'postgres'} could not be run: {error.strerror}. Under root, Postgres runs as `nobody`: "
            "set AIRFLOW_CHAOS_CACHE to a folder that every user can enter."
        ) from None
    if version := re.search(r"\(PostgreSQL\) (\d+(?:\.\d+)*)", done.stdout):
        return version[1]
    raise StackError(f"{folder / 'postgres'} does not work:\n{done.stderr.strip()}\nInstall Postgres again.")


def _postgres_folders() -> Iterator[Path]:
    for entry in os.get_exec_path():
        if server := shutil.which("postgres", path=entry):
            yield Path(server).resolve().parent
    for place in _POSTGRES_PLACES:
        newest_first = sorted(glob(place), key=lambda path: list(map(int, re.findall(r"\d+", path))), reverse=True)
        yield from map(Path, newest_first)


def _is_usable(folder: Path) -> bool:
    if not all(os.access(folder / program, os.X_OK) for program in _POSTGRES_PROGRAMS):
        return False
    try:
        return int(postgres_version(folder).partition(".")[0]) >= OLDEST_POSTGRES
    except StackError:
        return False


def find_redis(say: Say) -> Path:
    return Path(shutil.which("redis-server") or conda_programs("redis-server", ">=6", say) / "redis-server")


def find_toxiproxy(say: Say) -> Path:
    """Raises StackError, with the reason, if none can be had."""
    if found := shutil.which("toxiproxy-server"):
        return Path(found)
    return cached(f"toxiproxy-{_TOXIPROXY_VERSION}", lambda folder: _build_toxiproxy(folder, say)) / "toxiproxy-server"


def _build_toxiproxy(folder: Path, say: Say) -> None:
    go = _machine_go() or conda_programs("go-nocgo", ">=1.23", say) / "go"
    say(f"Building Toxiproxy {_TOXIPROXY_VERSION} with Go (once)")
    env = os.environ | {"GOBIN": str(folder), "GOTMPDIR": str(folder), "CGO_ENABLED": "0"}
    if said := run_installer([go, "install", _TOXIPROXY_MODULE], folder, env):
        reason = "\n".join(line for line in said.splitlines() if not line.startswith("go: downloading"))
        raise StackError(f"{go} could not build Toxiproxy:\n{reason}\nInstall toxiproxy-server and put it on PATH.")
    (folder / "server").rename(folder / "toxiproxy-server")


def _machine_go() -> Path | None:
    """None also for a Go too old to build Toxiproxy."""
    if go := shutil.which("go"):
        version = re.search(r"go1\.(\d+)", subprocess.run([go, "version"], capture_output=True, text=True).stdout)
        if version and int(version[1]) >= 23:
            return Path(go)
    return None

"""Keeps a DAG from reaching anything that the stack does not provide. docs/safety.md lists the mechanisms."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, Any

from ..patching import after_import

if TYPE_CHECKING:
    from pathlib import Path

# A library, and what guards it. Every Python process loads this file, so the rest waits until the library is used.
_PATCHES = {
    "socket": "sockets.guard_sockets",
    "uvloop": "sockets.guard_uvloop",
    "ssl": "plain_http.skip_tls",
    "asyncio.base_events": "plain_http.skip_asyncio_tls",
    "httpcore._backends.anyio": "plain_http.skip_httpcore_tls",
    "psycopg2": "drivers.guard_psycopg2",
    "psycopg": "drivers.guard_psycopg",
    "asyncpg.connect_utils": "drivers.route_asyncpg",
    "pg8000.core": "drivers.route_pg8000",
    "subprocess": "children.guard_subprocesses",
    "urllib.request": "children.hide_dead_proxy",
}


@functools.cache
def install() -> None:
    for library, patch in _PATCHES.items():
        after_import(library, functools.partial(_apply, patch))


def _apply(patch: str, library: Any) -> None:
    module, function = patch.split(".")
    getattr(importlib.import_module(f".{module}", __name__), function)(library)


def environment() -> dict[str, str]:
    """Backstops for programs that no hook or shim reaches."""
    from .children import backstops

    return backstops()


def write_shims(folder: Path, python: Path, postgres_bin: Path) -> None:
    """Fills a folder, to be put first on PATH, with guarded stand-ins for psql, curl and the like."""
    from .shims import write

    write(folder, python, postgres_bin)

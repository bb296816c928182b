"""Where a path lies, and the task that it is reported for."""

from __future__ import annotations

import functools
import io
import os
import sys
from typing import Any

FILES = "AIRFLOW_CHAOS_FILES"
NOT_FILES = ("/dev", "/proc", "/sys")
SYSTEM = (
    "/etc",
    *(f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in ("bin", "sbin", "lib", "lib64", "share")),
)
real_open = io.open


def task_token() -> str | None:
    if FILES not in os.environ:
        return None
    from .. import channel  # slow to import, and most processes never need it

    return os.environ.get(channel.TOKEN)


def ask(op: str, **fields: Any) -> dict[str, Any]:
    from .. import channel

    return channel.ask(op, **fields)


@functools.lru_cache(maxsize=1)
def _folders(setting: str) -> tuple[dict[str, str], list[str]]:
    """The outputs (real path: as the harness spells it), and every folder that is not outside."""
    import json

    folders = json.loads(setting)
    outputs = {os.path.realpath(folder): folder for folder in folders["outputs"]}
    private = [*folders["private"], *NOT_FILES, *filter(None, [sys.pycache_prefix])]
    return outputs, list(map(os.path.realpath, private))


def output_folders() -> dict[str, str]:
    return _folders(os.environ[FILES])[0]


def inside_folders() -> list[str]:
    return _folders(os.environ[FILES])[1]


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")

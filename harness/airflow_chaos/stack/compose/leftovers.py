"""Removes a stack's containers, and those that a killed harness left behind. Labels say whose they are."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from airflow_chaos.stack.cache import Say
from airflow_chaos.stack.compose.engine import engine, engine_errors
from airflow_chaos.stack.run_folder import RunFolder

FOLDER_LABEL = "airflow-chaos.folder"
USER_LABEL = "airflow-chaos.user"


def lock_of(folder: RunFolder) -> Path:
    """The harness that is using the stack holds it."""
    return folder.compose / "lock"


def _labelled(label: str) -> list[tuple[list[dict[str, Any]], Callable[[dict[str, Any]], None]]]:
    """Containers, networks and volumes, each with the way to remove one."""
    api, filters = engine().api, {"label": label}
    return [
        (api.containers(all=True, filters=filters), lambda it: api.remove_container(it["Id"], v=True, force=True)),
        (api.networks(filters=filters), lambda it: api.remove_network(it["Id"])),
        (api.volumes(filters=filters)["Volumes"] or [], lambda it: api.remove_volume(it["Name"])),
    ]


def remove_containers(folder: RunFolder) -> None:
    with engine_errors("remove the stack"), ThreadPoolExecutor(8) as threads:
        for things, remove in _labelled(f"{FOLDER_LABEL}={folder.path}"):
            # One that is already being removed refuses, and one that stays is found by the next run.
            for removal in [threads.submit(remove, thing) for thing in things]:
                removal.exception()


def remove_leftovers(say: Say) -> None:
    """Call it outside the event loop."""
    with engine_errors("list its containers"):
        kinds = _labelled(f"{USER_LABEL}={os.geteuid()}")
    for path in sorted({thing["Labels"][FOLDER_LABEL] for things, _ in kinds for thing in things}):
        folder = RunFolder(Path(path))
        if not _is_wanted(folder):
            say(f"Removing the containers that an earlier run left behind ({folder.path.name})")
            remove_containers(folder)
            if lock_of(folder).exists() and folder.path.stat().st_uid == os.geteuid():
                asyncio.run(folder.remove())


def _is_wanted(folder: RunFolder) -> bool:
    with contextlib.suppress(FileNotFoundError, PermissionError), lock_of(folder).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return folder.warm_state.exists()
    return False

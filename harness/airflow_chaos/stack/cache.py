"""Folders that are slow to build, and are kept between runs."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path

import platformdirs

from airflow_chaos.errors import StackError

Say = Callable[[str], None]  # prints one line of progress

# An installer tells the watchdog its process group. The watchdog's input closes when the installer or the harness ends.
_INSTALLER = 'echo $$; exec "$@" >&2'
_WATCHDOG = 'read -r group && { read -r _; kill -s KILL -- "-$group"; }'
_lock: ContextVar[int] = ContextVar("lock")  # the descriptor, during a build


def cache_folder() -> Path:
    if chosen := os.environ.get("AIRFLOW_CHAOS_CACHE"):
        return Path(chosen).expanduser().absolute()
    # Under root, Postgres runs as `nobody`, who cannot enter root's home.
    return (platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path)("airflow-chaos")


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The folder of this name. Unless a build has finished before, `build` is first given it, empty, to fill.

    It is built in place, because environments hold their own path and cannot be moved.
    """
    folder = cache_folder() / name
    marker = folder.with_name(f"{folder.name}.complete")  # outside, so that the folder holds only what was built

    def complete() -> bool:
        return marker.exists() and folder.exists()

    try:
        if complete():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete():
                marker.unlink(missing_ok=True)
                _build_afresh(folder, build, lock.fileno())
                marker.touch()
    except OSError as error:
        raise StackError(
            f"{folder} could not be built: {error}. Set AIRFLOW_CHAOS_CACHE to a writable folder with free space."
        ) from None
    return folder


def _build_afresh(folder: Path, build: Callable[[Path], None], lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # what a killed build left
    folder.mkdir()
    outer = _lock.set(lock)
    try:
        build(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    finally:
        _lock.reset(outer)


def run_installer(command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None = None) -> str | None:
    """Its reason, if it fails. Call it from a `build`.

    If the harness is killed, a watchdog ends the installer and all that it started. The watchdog shares the folder's
    lock, so the next build cannot begin before that.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[_lock.get()],
        start_new_session=True,
    ) as watchdog:
        done = subprocess.run(
            ["/bin/sh", "-c", _INSTALLER, "installer", *command],
            stdin=subprocess.DEVNULL,
            stdout=watchdog.stdin,
            stderr=subprocess.PIPE,
            errors="replace",
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
    return (done.stderr.strip() or f"It ended with status {done.returncode}.") if done.returncode else None

"""Folders that are slow to build, and are kept between runs."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs

from airflow_chaos.errors import StackError

Say = Callable[[str], None]  # prints one line of progress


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
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not complete():
                marker.unlink(missing_ok=True)
                _build_afresh(folder, build)
                marker.touch()
    except OSError as error:
        raise StackError(
            f"{folder} could not be built: {error}. Set AIRFLOW_CHAOS_CACHE to a writable folder with free space."
        ) from None
    return folder


def _build_afresh(folder: Path, build: Callable[[Path], None]) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # what a killed build left
    folder.mkdir()
    try:
        build(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise

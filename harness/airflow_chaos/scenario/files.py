"""Where the user's files are, and their bytes. The pytest plugin uses this everywhere, so it imports no library."""

from collections.abc import Iterator
from pathlib import Path

from airflow_chaos.errors import InputError

CONFIG_NAME = "chaos.yaml"


def find_config(start: Path) -> Path | None:
    return next(filter(Path.is_file, (folder / CONFIG_NAME for folder in (start, *start.parents))), None)


def may_be_scenario(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and path.name != CONFIG_NAME and not path.name.startswith(".")


def scenario_files(folder: Path) -> Iterator[Path]:
    """Those anywhere beneath it, in order. None if there is no such folder."""
    for entry in sorted(folder.iterdir()) if folder.is_dir() else ():
        if entry.is_dir():
            links_back_up = folder.resolve().is_relative_to(entry.resolve())
            if not (links_back_up or entry.name.startswith(".")):
                yield from scenario_files(entry)
        elif may_be_scenario(entry):
            yield entry


def shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def read_within(path: Path, *, megabytes: int) -> bytes:
    limit = megabytes * 1024**2
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{shown(path)} could not be read: {error.strerror}.") from None
    if len(content) > limit:
        raise InputError(f"{shown(path)} is larger than the limit of {megabytes} MB. Keep bulky data elsewhere.")
    return content

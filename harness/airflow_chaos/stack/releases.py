"""What is known about Airflow's releases."""

import re
from datetime import date, timedelta

from airflow_chaos.errors import InputError

# Oldest first.
_RELEASED = {
    "2.11.0": "2025-05-20", "2.11.1": "2026-02-16", "2.11.2": "2026-03-14",
    "3.0.0": "2025-04-22", "3.0.1": "2025-05-12", "3.0.2": "2025-06-10", "3.0.3": "2025-07-14",
    "3.0.4": "2025-08-08", "3.0.5": "2025-08-20", "3.0.6": "2025-08-29",
    "3.1.0": "2025-09-25", "3.1.1": "2025-10-27", "3.1.2": "2025-11-05", "3.1.3": "2025-11-14",
    "3.1.4": "2025-12-10", "3.1.5": "2025-12-12", "3.1.6": "2026-01-13", "3.1.7": "2026-02-04",
    "3.1.8": "2026-03-11",
    "3.2.0": "2026-04-07", "3.2.1": "2026-04-22", "3.2.2": "2026-05-29",
    "3.3.0": "2026-07-06", "3.3.1": "2026-08-12", "3.3.2": "2026-09-17",
    "3.4.1": "2026-12-11",
}  # fmt: skip
_NEWEST_PYTHON = {"2.11": 12, "3.0": 12, "3.1": 13, "3.2": 14, "3.3": 14, "3.4": 14}  # the x of 3.x


def resolve_version(written: str) -> str:
    """A whole version. "3.1" and "3" mean their newest known release."""
    version = written.strip().removeprefix("v")
    if known := [release for release in _RELEASED if f"{release}.".startswith(f"{version}.")]:
        return known[-1]
    parts = re.fullmatch(r"(\d+)\.(\d+)(\.\d+(?:(?:a|b|rc|\.dev|\.post)\d+)?)?", version)
    if not parts:
        raise InputError(f"{written!r} is not an Airflow version. Write one such as 3.1 or 3.1.8.")
    if (int(parts[1]), int(parts[2])) < (2, 11):
        raise InputError(f"Airflow {version} is too old. Choose one of {', '.join(_NEWEST_PYTHON)}, or a newer one.")
    return version if parts[3] else f"{version}.0"


def dependency_cutoff(version: str) -> str | None:
    """Old Airflow installs with today's newest dependencies, but does not always start. Those of its time work."""
    released = _RELEASED.get(version)
    return f"{date.fromisoformat(released) + timedelta(days=7)}T00:00:00Z" if released else None


def newest_python(version: str) -> int | None:
    return _NEWEST_PYTHON.get(".".join(version.split(".")[:2]))

"""Airflow lives in an environment of its own, one for each version and set of requirements."""

import hashlib
import re
import subprocess
import sys
from pathlib import Path

from airflow_chaos.errors import ChaosError, InputError, StackError
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.cache import Say, cached, run_installer
from airflow_chaos.stack.releases import dependency_cutoff, newest_python, resolve_version
from airflow_chaos.stack.requirements import Requirements
from airflow_chaos.stack.run_folder import scratch_folder

_PACKAGES = (
    "apache-airflow-providers-postgres",
    "apache-airflow-providers-http",
    "psycopg2-binary",
    "asyncpg",
    "greenlet",
)
# Up to 3.26, the provider imports a name that Celery 5.7 no longer has.
_CELERY_PACKAGES = ("apache-airflow-providers-celery", "celery[redis]<5.7")
_MACHINE_TROUBLE = re.compile(
    r"Failed to fetch|error sending request|network was disabled|Network connectivity|os error"
)


def airflow_python(project: Project, say: Say) -> Path:
    """The interpreter of an environment that holds the project's Airflow and requirements."""
    if project.airflow.python:
        return project.airflow.python
    version = resolve_version(project.airflow.version)
    packages = [f"apache-airflow=={version}", *_PACKAGES]
    if project.airflow.executor == "celery":
        packages += _CELERY_PACKAGES
    requirements = Requirements.of(project, version)
    identity = repr((packages, sys.base_prefix, sys.version_info[:2], requirements.fingerprint()))

    def build(folder: Path) -> None:
        say(f"Installing Airflow {version} (once for this version and these requirements)")
        with scratch_folder() as scratch:
            _build(folder, packages, requirements, scratch.private)

    return cached(f"airflow-{version}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}", build) / "bin" / "python"


def installed_version(python: Path) -> str:
    """The version of Airflow that this interpreter would import. One that is too old is refused."""
    version = _ask_version(python)
    resolve_version(version.partition("+")[0])
    return version


def _ask_version(python: Path) -> str:
    if records := list(python.parent.parent.glob("lib/python*/site-packages/apache_airflow-*.dist-info")):
        return records[0].stem.removeprefix("apache_airflow-")
    ask = "from importlib.metadata import version; print(version('apache-airflow'))"
    try:
        return subprocess.run([python, "-c", ask], capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        raise InputError(
            f"{python} is not a Python that has apache-airflow installed. Correct airflow.python in chaos.yaml."
        ) from None


def _build(folder: Path, packages: list[str], requirements: Requirements, scratch: Path) -> None:
    version = requirements.version
    newest = newest_python(version)
    python = sys.executable if newest is None or sys.version_info.minor <= newest else f">=3.11,<3.{newest + 1}"
    if reason := run_uv(scratch, "venv", "--python", python, folder):
        raise StackError(f"No environment could be made for Airflow {version}:\n{reason}\nIt needs Python {python}.")

    def install(*options: str | Path) -> str | None:
        return run_uv(scratch, "pip", "install", "--python", folder, "--compile-bytecode", *packages, *options)

    cutoff = dependency_cutoff(version)
    of_its_time = ["--exclude-newer", cutoff] if cutoff else []
    theirs = ["-r", str(requirements.write(scratch))]
    if not (reason := install(*theirs, *of_its_time)):
        return
    # Airflow by itself tells whose fault that was. It also stays, as uv replaces only the packages that it must.
    indexes = [line for line in requirements.lines if line.startswith(("-i", "--index-url", "--extra-index-url"))]
    (scratch / "indexes.txt").write_text("\n".join(indexes), encoding="utf-8")
    own_reason = install("-r", "indexes.txt", *of_its_time)
    if own_reason and requirements.constraints:  # they stand in for dates that the index does not give
        own_reason = install("-r", "indexes.txt")
    if own_reason:
        remedy = "Check the version. If your package index gives no upload dates, set airflow.constraints."
        raise _failure(f"Airflow {version} could not be installed", own_reason, remedy)
    if reason := install(*theirs):
        reason = re.sub(r" in `requirements.txt` at position \d+", "", reason)  # of the merged copy, not of their file
        files = ", ".join(map(str, requirements.files))
        raise _failure(f"{files} could not be installed with Airflow {version}", reason, "Correct or loosen that line.")


def _failure(what: str, reason: str, remedy: str) -> ChaosError:
    if _MACHINE_TROUBLE.search(reason):
        return StackError(f"{what}:\n{reason}\nCheck the network, the package index and the free disk space.")
    return InputError(f"{what}:\n{reason}\n{remedy}")


def run_uv(folder: Path, *arguments: str | Path) -> str | None:
    """uv's reason, if it fails. Run it in a folder where no project's own uv settings apply."""
    from uv import find_uv_bin

    return run_installer([find_uv_bin(), "--quiet", "--color=never", *arguments], folder)

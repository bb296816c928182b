"""The user's requirements and constraints, made to fit whichever Airflow version is under test."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from airflow_chaos.errors import InputError
from airflow_chaos.scenario.files import read_within
from airflow_chaos.scenario.project import Project

_OPTION = re.compile(r"(-[rcef]|--requirement|--constraint|--editable|--find-links)[\s=]*(.+)")
_AIRFLOW = re.compile(r"apache[-_.]airflow([-_.]core|[-_.]task[-_.]sdk)?(?![\w.-])\s*(\[[^]]*\])?", re.IGNORECASE)
_LOCAL = re.compile(
    r"(?:[\w.-]+(?P<named_extras>\[[^]]*\])?\s*@\s*)?(?:file:(?://)?)?"
    r"(?P<path>[^:@=<>;\[$]+?)(?P<extras>\[[^]]*\])?(?P<marker>\s*;.*)?"
)
_OFFICIAL_CONSTRAINTS = re.compile(r"(?<=/apache/airflow/constraints-)\d+\.\d+\.\d+(?=/)")
_NOT_SOURCE = shutil.ignore_patterns(".venv", "venv", ".tox", "node_modules", "__pycache__", "*.egg-info", "build")


@dataclass(frozen=True)
class LocalPackage:
    path: Path  # a folder, a wheel or an archive
    suffix: str  # extras and markers


@dataclass
class Requirements:
    """Nested files are read into one list, with absolute paths, and without the user's own pin of Airflow."""

    project: Project
    version: str
    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    local: list[LocalPackage] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, project: Project, version: str) -> "Requirements":
        requirements = cls(project, version)
        if project.airflow.requirements:
            requirements._read(project.airflow.requirements, requirements.lines)
        if project.airflow.constraints:
            requirements._read(project.airflow.constraints, requirements.constraints)
        return requirements

    def fingerprint(self) -> str:
        """Changes whenever an environment built from these would."""
        sources = [(str(file), file.stat().st_mtime_ns) for local in self.local for file in self._sources(local.path)]
        return repr((self.lines, self.constraints, self.local, sorted(sources)))

    def write(self, scratch: Path) -> Path:
        """One file for uv. Local packages are copied, since a build writes into the folder that it is given."""
        lines = list(self.lines)
        for number, local in enumerate(self.local):
            path = local.path
            if path.is_dir():
                path = shutil.copytree(path, scratch / f"package-{number}", symlinks=True, ignore=_NOT_SOURCE)
            lines.append(f"{path}{local.suffix}")
        (scratch / "constraints.txt").write_text("\n".join(self.constraints), encoding="utf-8")
        (scratch / "requirements.txt").write_text("\n".join([*lines, "-c constraints.txt"]), encoding="utf-8")
        return scratch / "requirements.txt"

    def _read(self, file: Path, into: list[str]) -> None:
        if file in self.files:
            return
        self.files.append(file)
        for line in _lines(file):
            option, argument = found.groups() if (found := _OPTION.fullmatch(line)) else ("", line)
            argument = argument.strip("\"'") if option else argument
            if option in ("-r", "--requirement"):
                self._include(file, argument, into, "-r")
            elif option in ("-c", "--constraint"):
                self._include(file, argument, self.constraints, "-c")
            elif option in ("-f", "--find-links") and "://" not in argument:
                self.lines.append(f"--find-links {self._locate(file, argument).as_uri()}")
            elif (local := _LOCAL.fullmatch(argument)) and _is_path(local["path"]):
                suffix = "".join(filter(None, local.group("named_extras", "extras", "marker")))
                self.local.append(LocalPackage(self._locate(file, local["path"]), suffix))
            elif airflow := _AIRFLOW.match(line):
                if airflow[2] and into is self.lines:
                    into.append(f"apache-airflow{airflow[2]}")  # its extras, without its version
            else:
                into.append(line)

    def _include(self, file: Path, name: str, into: list[str], option: str) -> None:
        if "://" in name:
            into.append(f"{option} {_OFFICIAL_CONSTRAINTS.sub(self.version, name)}")
        else:
            self._read(self._locate(file, name), into)

    def _locate(self, file: Path, name: str) -> Path:
        # pip looks for a nested file beside this one, and for a package in the folder that it was run from.
        for folder in (file.parent, self.project.root):
            if (folder / name).exists():
                return (folder / name).resolve()
        raise InputError(f"{file} names {name}, which does not exist in {file.parent}. Correct the path.")

    def _sources(self, package: Path) -> Iterator[Path]:
        if package.is_file():
            yield package
        for folder, folders, names in os.walk(package):
            # With `-e .` the package is the whole project, where an edited DAG is no reason to install again.
            skipped = _NOT_SOURCE(folder, folders)
            folders[:] = [
                name
                for name in folders
                if name not in skipped and name[0] != "." and Path(folder, name) != self.project.dags
            ]
            yield from (Path(folder, name) for name in names if name.endswith((".py", ".toml", ".cfg", ".sql")))


def _is_path(text: str) -> bool:
    return not text.startswith("-") and (text.startswith(".") or "/" in text or text.endswith((".whl", ".tar.gz")))


def _lines(file: Path) -> list[str]:
    try:
        text = read_within(file, megabytes=10).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8: PowerShell's > writes UTF-16.") from None
    uncommented = re.sub(r"(^|\s)#.*", r"\1", "\n".join(text.splitlines()))
    return [line.strip() for line in uncommented.replace("\\\n", " ").splitlines() if line.strip()]

"""Where a project keeps its DAGs, its schema and its Airflow version."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from airflow_chaos.errors import InputError
from airflow_chaos.stack.sql_files import is_dump

_NOT_PROJECT = {"__pycache__", "node_modules", "logs", "reports", "test", "tests", "target", "dbt_packages"}
_DEFINES_DAG = re.compile(r"\bDAG\(|@dag\b")
_TEMPLATED = re.compile(r"\{\{ ?[a-z]|\{%|%\(\w+\)s|= ?%s|\{[a-z_]+\}(?!')")
_MAKES_SCHEMA = re.compile(r"\bcreate\s+(or\s+replace\s+|unlogged\s+)?(table|schema|function|procedure)\b", re.I)
_CHANGES = re.compile(r"\b(create|alter|insert|copy)\s", re.I)
_SCHEMA_NAME = re.compile(r"schema|ddl|init|setup|migrat|create|tables|bootstrap", re.I)
_SEED_NAME = re.compile(r"seed|fixture|sample|(?<![a-z])data\.sql", re.I)
_UNDO_NAME = re.compile(r"(?<![a-z])(down|undo|rollback|drop|teardown)(?![a-z])", re.I)
_VERSION = re.compile(r"""apache/airflow:(?:slim-)?([\d.]+\d)|apache[-_]airflow(?:\[.*\])?\s*[=~]=\s*([\d.]+\d)""")
_VERSION_ARGUMENT = re.compile(r"AIRFLOW_VERSION\W{1,3}(\d\.[\d.]*\d)")
_ASTRO_RUNTIME = re.compile(r"runtime:(?:(\d+\.\d+)-\d|\d+\.\d+\.\d)")
_LAST_AIRFLOW_2 = "2.11"


class Layout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = list(_walk(root))
        self.dags = self._find_dags()

    def named(self, *patterns: str) -> list[Path]:
        """By pattern, and then the shallowest first."""
        return [file for pattern in patterns for file in sorted(self.files, key=_depth) if file.match(pattern)]

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def beside_dags(self, name: str) -> Path | None:
        folders = (self.root,) if self.dags == self.root else (self.dags.parent, self.root)
        return next((folder / name for folder in folders if (folder / name).exists()), None)

    @cached_property
    def code(self) -> dict[Path, str]:
        """The text of the files that tasks may run."""
        runnable = [*self.named("*.py", "*.sh"), *(it for it in self.named("*.y*ml") if it.is_relative_to(self.dags))]
        folders = [self.dags, *filter(None, map(self.beside_dags, ("plugins", "include")))]
        code = {file: read(file) for file in runnable if any(map(file.is_relative_to, folders))}
        text = "\n".join(code.values())
        imported = set(re.findall(r"^\s*(?:from|import)\s+(\w+)", text, re.MULTILINE)) - {"airflow"}
        for file in runnable:
            if file.name in text or imported.intersection(file.relative_to(self.root).with_suffix("").parts[:2]):
                code.setdefault(file, read(file))
        return code

    def setup_files(self, run_by_tasks: set[str]) -> list[Path]:
        """SQL that makes the schema, and then SQL that seeds it, unless a task or dbt runs it."""
        dbt_projects = [file.parent for file in self.named("dbt_project.yml") if file.parent != self.root]
        schemas, seeds = [], []
        for file in sorted(self.named("*.sql"), key=_natural_order):
            name, text = self.relative(file), read(file)
            is_run = file.name in run_by_tasks or any(map(file.is_relative_to, dbt_projects))
            if is_run or _UNDO_NAME.search(name) or not _CHANGES.search(text):
                continue
            # A dump's rows may hold anything, and its CREATE DATABASE is left out when it is loaded.
            if not is_dump(file) and (_TEMPLATED.search(text) or re.search(r"(?i)create database", text)):
                continue
            if _SEED_NAME.search(name) and not _SCHEMA_NAME.search(file.name):
                seeds.append(file)
            elif _SCHEMA_NAME.search(name) or (_MAKES_SCHEMA.search(text) and not file.is_relative_to(self.dags)):
                schemas.append(file)
        return schemas + seeds

    def airflow_version(self) -> str | None:
        for file in self.named("Dockerfile*", "requirements*.txt", "pyproject.toml", "*compose*.y*ml"):
            text = re.sub(r"(?m)^\s*#.*", "", read(file))
            if runtime := _ASTRO_RUNTIME.search(text):
                return runtime[1] or _LAST_AIRFLOW_2  # only runtimes with Airflow 3 are numbered after it
            if found := _VERSION.search(text) or _VERSION_ARGUMENT.search(text):
                return next(filter(None, found.groups()))
        return None

    def _find_dags(self) -> Path:
        if (self.root / "dags").is_dir():
            return self.root / "dags"
        files = [file for file in self.named("*.py") if "airflow" in (text := read(file)) and _DEFINES_DAG.search(text)]
        if not files:
            raise InputError(
                f"There is no dags folder in {self.root}, and no file below it defines a DAG. "
                "Run `airflow-chaos init` at the top of your Airflow project."
            )
        named = (up for file in files for up in file.parents if up.name == "dags" and up.is_relative_to(self.root))
        return next(named, None) or Path(os.path.commonpath([file.parent for file in files]))


def read(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


def _walk(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and name not in _NOT_PROJECT and not Path(folder, name, "pyvenv.cfg").exists()
        )
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if path.is_file() and os.access(path, os.R_OK))


def _depth(file: Path) -> int:
    return len(file.parts)


def _natural_order(file: Path) -> str:
    """V2 comes before V10, and a file named schema before its neighbours."""
    name = re.sub(r"^(schema|init)", r"!\1", file.name)
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file.parent / name))

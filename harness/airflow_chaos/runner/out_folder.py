"""The output folder: each scenario's history and logs, and the results so far."""

import asyncio
import contextlib
import json
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from airflow_chaos.errors import ChaosError, StackError
from airflow_chaos.history import History
from airflow_chaos.report.files import write_reports, write_results
from airflow_chaos.report.masking import Masker
from airflow_chaos.results import Results, ScenarioResult
from airflow_chaos.runner.bench import Outcome
from airflow_chaos.scenario.project import Project

_MOST_LOG_BYTES = 256 * 1024  # of each try, from its end
_REST_PER_SAVE = 50  # times as long as it took; saving after each of a thousand scenarios would take quadratic time
# They are gone, or of no use, by the time a log is read. Without them, a DAG's file reads as the user knows it.
_FOLDERS_OF_THE_STACK = re.compile(
    r"(?<![\w/])/(?:[\w.-]+/)*?(?:lib/python3\.\d+/(?:site-packages/)?|airflow-chaos-\w+/private/(?:home|lane-\d+/work)/)"
)
_SECRET_NAME = re.compile(r"pass|secret|token|key|credential|auth", re.IGNORECASE)


class OutFolder:
    def __init__(self, path: Path, project: Project, results: Results) -> None:
        self.path, self.results = path, results
        self.secrets = list(_secrets_of(project))
        self._scenarios: list[tuple[int, ScenarioResult]] = []
        self._names: set[str] = set()
        self._began = self._next_save = time.monotonic()
        self._saving: asyncio.TimerHandle | None = None

    @property
    def has_results(self) -> bool:
        return bool(self._scenarios)

    def update(self, **fields: object) -> None:
        self.results = self.results.model_copy(update=fields)

    def unique(self, name: str) -> str:
        """A file name made from a scenario's."""
        stem = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:80] or "scenario"
        chosen = next(
            it for n in range(len(self._names) + 1) if (it := f"{stem}-{n + 1}" if n else stem) not in self._names
        )
        self._names.add(chosen)
        return chosen

    def keep(self, name: str, outcome: Outcome) -> tuple[str, History]:
        """Stores the history and logs, masked. Returns their folder, and the history as it was stored."""
        place = f"runs/{self.unique(name)}"
        folder, masker = self.path / place, Masker([*self.secrets, *outcome.secrets])
        try:
            if (folder / "history.jsonl").exists():  # from an earlier command with the same --out
                shutil.rmtree(folder)
            (folder / "logs").mkdir(parents=True, exist_ok=True)
            History(map(masker.mask_model, outcome.history)).save(folder / "history.jsonl")
            for run, logs in outcome.logs.items():
                for log in logs.rglob("*.log"):
                    (folder / "logs" / _log_name(run, log.relative_to(logs))).write_text(
                        masker.mask(_readable(log)), encoding="utf-8"
                    )
                shutil.rmtree(logs, ignore_errors=True)
        except OSError as error:
            raise StackError(
                f"{folder} could not be written: {error.strerror}. Free some space, or use --out."
            ) from None
        return place, History.load(folder / "history.jsonl")

    def add(self, order: int, result: ScenarioResult) -> None:
        self._scenarios.append((order, result))
        if self._saving is None:
            self._saving = asyncio.get_running_loop().call_later(self._next_save - time.monotonic(), self._save)

    def _save(self) -> None:
        """The results as they would be found after a SIGKILL."""
        self._saving, began = None, time.monotonic()
        with contextlib.suppress(ChaosError):  # `finish` reports it
            write_results(self.so_far(interrupted=True), self.path)
        self._next_save = time.monotonic() + (time.monotonic() - began) * _REST_PER_SAVE

    def amend(self, name: str, **fields: object) -> None:
        self._scenarios = [(at, it.model_copy(update=fields) if it.name == name else it) for at, it in self._scenarios]

    def finish(self, interrupted: bool) -> Results:
        if self._saving:
            self._saving.cancel()
        results = self.so_far(interrupted)
        write_reports(results, self.path)
        return results

    def so_far(self, interrupted: bool) -> Results:
        scenarios = tuple(result for _, result in sorted(self._scenarios, key=lambda entry: entry[0]))
        wall_s = round(time.monotonic() - self._began, 3)
        return self.results.model_copy(update={"scenarios": scenarios, "wall_s": wall_s, "interrupted": interrupted})


def _secrets_of(project: Project) -> Iterator[str]:
    for name, value in (project.variables | project.env).items():
        if _SECRET_NAME.search(name) and "${" not in value:
            yield value
    for connection in project.connections.values():
        if connection.startswith("{"):
            fields = json.loads(connection)
            extra = fields.get("extra")
            fields |= extra if isinstance(extra, dict) else {}
            yield from (str(value) for name, value in fields.items() if _SECRET_NAME.search(name) and value)
        elif password := urlsplit(connection).password:
            yield from (password, unquote(password))


def _log_name(run: str, log: Path) -> str:
    """`task_id=load/map_index=2/attempt=1.log` becomes `load[2].try-1.log`, as the try is labelled."""
    parts = dict(part.partition("=")[::2] for part in log.parts)
    name = parts.get("task_id", "task") + (f"[{parts['map_index']}]" if "map_index" in parts else "")
    return f"{'' if run == 'main' else f'{run}.'}{name}.try-{parts.get('attempt', log.name)}"


def _readable(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _MOST_LOG_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    return _FOLDERS_OF_THE_STACK.sub("", "".join(f"{text}\n" for line in lines for text in _plain(line)))


def _plain(line: str) -> Iterator[str]:
    """Airflow 3 logs JSON, with exceptions as data."""
    try:
        entry = json.loads(line)
        event = str(entry["event"])
    except (ValueError, KeyError, TypeError):
        yield line
        return
    if not event.startswith("::"):
        yield f"{str(entry.get('timestamp', ''))[11:23]} {entry.get('level', '').upper()} {event}"
    for error in reversed(entry.get("error_detail") or ()):
        for frame in error.get("frames", ()):
            if "airflow_chaos_agent" not in frame["filename"]:
                yield f'  File "{frame["filename"]}", line {frame["lineno"]}, in {frame["name"]}'
        yield f"{error.get('exc_type')}: {error.get('exc_value')}"

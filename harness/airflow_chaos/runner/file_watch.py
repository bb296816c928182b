"""The files that a scenario's tasks write: in `outputs`, and outside the lane."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_chaos.errors import ChaosError
from airflow_chaos.history import FileWritten, PartialFile, Try
from airflow_chaos.stack.outside import signature
from airflow_chaos.warehouse.aliases import replace_aliases

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial


class FileWatch:
    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self._written: dict[Try, dict[str, bool]] = defaultdict(dict)  # path: whether it is still open
        self._mentioned: dict[str, int | None] = {}
        self._notes: dict[str, str] = {}  # by mentioned path
        if any(Path(name).is_absolute() for name in trial.project.outputs):
            trial.shares_state("`outputs` holds an absolute path")

    def label(self, path: str) -> str:
        work = self._trial.work
        name = str(Path(path).relative_to(work)) if Path(path).is_relative_to(work) else path
        return replace_aliases(name, self._trial.aliases)

    def will_write(self, path: str) -> str | None:
        """Why writing this path disturbs other runs, if it does."""
        stack = self._trial.own
        if Path(path).is_relative_to(stack.layout.home):
            return f"a task writes {Path(path).relative_to(stack.layout.home)} in Airflow's home"
        if Path(path).is_relative_to(stack.folder.path):
            return None
        if self._trial.serial:
            stack.folder.outside.save(path)
        return f"a task writes {path}"

    def may_write(self, paths: Sequence[str]) -> None:
        """A subprocess was given these paths. Only their state afterwards shows whether it wrote them."""
        stack = self._trial.own
        outside = [path for path in paths if not Path(path).is_relative_to(stack.folder.path)]
        outside = list(filter(stack.folder.outside.reaches, outside))
        for path in paths:
            if path in outside or Path(path).is_relative_to(stack.layout.home):
                self._mentioned.setdefault(path, self._signature(path))
        # Existing ones first: if the command moves something that cannot be saved, its new place must not be removed.
        with contextlib.suppress(ChaosError):
            for path in sorted(outside, key=lambda path: self._mentioned[path] is None):
                if note := stack.folder.outside.save(path):
                    self._notes[path] = note

    def _signature(self, path: str) -> int | None:
        stack = self._trial.own
        return signature(path) if Path(path).is_relative_to(stack.layout.home) else stack.folder.outside.signature(path)

    def opened(self, by: Try, path: str) -> None:
        if path not in self._written[by]:
            self._trial.recorder.record(FileWritten(of=by, path=self.label(path)))
        self._written[by][path] = True

    def closed(self, by: Try, path: str) -> None:
        self._written[by][path] = False

    async def look_after(self, by: Try, outcome: str | None) -> None:
        """Once a try's process has ended, and before its retry can mend anything."""
        trial = self._trial
        for path, before in list(self._mentioned.items()):
            if self._signature(path) != before:
                trial.shares_state(f"a command writes {path}")
            elif len(trial.executions.processes()) <= 1:  # only read, so the user's own later edits must stay
                del self._mentioned[path]
                if path in self._notes:
                    trial.own.folder.outside.forget(self._notes.pop(path))
        baseline = trial.reference.files if trial.reference else None
        if baseline is None or outcome not in ("died", "raised"):
            return
        from airflow_chaos.outputs.files import find_partial

        for path, is_open in self._written.pop(by, {}).items():
            if is_open or outcome == "raised":  # an exception closes a half-written file
                label = self.label(path)
                if sizes := await asyncio.to_thread(find_partial, baseline, label, Path(path), trial.facts()):
                    trial.recorder.record(PartialFile(of=by, path=label, bytes=sizes[0], clean_bytes=sizes[1]))

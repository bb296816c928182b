"""The files that a scenario's tasks write: in `outputs`, and outside the lane."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_chaos.history import FileWritten, PartialFile, Try
from airflow_chaos.warehouse.catalog import replace_aliases

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial


class FileWatch:
    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self._written: dict[Try, dict[str, bool]] = defaultdict(dict)  # path: whether it is still open
        self._mentioned: dict[str, tuple[int, int] | None] = {}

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
        for path in paths:
            if not Path(path).is_relative_to(self._trial.own.folder.path):
                self._mentioned.setdefault(path, self._trial.own.folder.outside.signature(path))
                # Some other program's files could be among them, so only those in scratch space are ever put back.
                if Path(os.path.realpath(path)).is_relative_to(os.path.realpath("/tmp")) or self._is_output(path):
                    self._trial.own.folder.outside.save(path)

    def opened(self, by: Try, path: str) -> None:
        if path not in self._written[by]:
            self._trial.recorder.record(FileWritten(of=by, path=self.label(path)))
        self._written[by][path] = True

    def closed(self, by: Try, path: str) -> None:
        self._written[by][path] = False

    async def look_after(self, by: Try, outcome: str | None) -> None:
        """Once a try's process has ended, and before its retry can mend anything."""
        trial = self._trial
        for path, before in self._mentioned.items():
            if self._trial.own.folder.outside.signature(path) != before and path.rstrip("/") != "/tmp":
                trial.shares_state(f"a command writes {path}")
        baseline = trial.reference.files if trial.reference else None
        if baseline is None or outcome not in ("died", "raised"):
            return
        from airflow_chaos.outputs.files import find_partial

        for path, is_open in self._written.pop(by, {}).items():
            if is_open or outcome == "raised":  # an exception closes a half-written file
                label = self.label(path)
                if sizes := await asyncio.to_thread(find_partial, baseline, label, Path(path), trial.facts()):
                    trial.recorder.record(PartialFile(of=by, path=label, bytes=sizes[0], clean_bytes=sizes[1]))

    def _is_output(self, path: str) -> bool:
        return any(Path(path).is_relative_to(root) for root in self._trial.output_roots.values())

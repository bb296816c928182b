"""Holds what a scenario's earlier dates left against what is there in the end."""

import asyncio
from typing import TYPE_CHECKING

from airflow_chaos.outputs.baseline import is_skipped
from airflow_chaos.outputs.listing import File, list_files

if TYPE_CHECKING:
    from airflow_chaos.outputs.partitions import Date, Rows
    from airflow_chaos.runner.trial import Trial


class Partitions:
    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self._dates: list[Date] = []
        self._rows: list[Rows] = []
        self._files: list[File] = []

    async def note(self) -> None:
        """Call it between the runs of the earlier dates and the main run."""
        trial = self._trial
        if not (trial.scenario.earlier_dates and trial.reference and trial.reference.tables):
            return
        from airflow_chaos.outputs.partitions import Date, note_rows

        labels = [run.label for run in trial.tracker.runs.values() if run.role == "earlier"]
        self._dates = [
            Date.of(label, date, trial.interval.logical_date)
            for label, date in zip(labels, trial.scenario.earlier_dates, strict=True)
        ]
        self._rows = await asyncio.to_thread(note_rows, trial.lane.warehouse.dsn, trial.reference.tables, self._dates)
        self._files = await self._list_files()

    async def record_changes(self) -> None:
        trial = self._trial
        if not self._dates:
            return
        from airflow_chaos.outputs.partitions import changed_files, changed_rows

        rows = changed_rows(trial.lane.warehouse.dsn, trial.project.warehouse.databases[0], self._rows)
        files = changed_files(self._files, await self._list_files(), self._dates)
        for change in (*await asyncio.to_thread(list, rows), *files):
            trial.recorder.record(change)

    async def _list_files(self) -> list[File]:
        trial = self._trial
        files = await asyncio.to_thread(list_files, await trial.wiring.output_roots(), trial.facts())
        return [file for file in files if not is_skipped(file.label, trial.project.tables)]

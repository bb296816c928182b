"""The runs that the harness creates. They are the only ones that it changes."""

import contextlib
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from airflow_chaos.dagspec import Interval
from airflow_chaos.rest.http import HttpError
from airflow_chaos.stack.attach.api import RemoteApi
from airflow_chaos.stack.attach.commands import to_the_end
from airflow_chaos.stack.attach.journal import Followed, PolledJournal
from airflow_chaos.stack.attach.notes import Notes, RunNote
from airflow_chaos.stack.base import RunKey

_MOST_DATES = 500
_MOST_LOGS = 50  # of one run


class OwnRuns:
    def __init__(self, api: RemoteApi, journal: PolledJournal, notes: Notes) -> None:
        self._api, self._journal, self._notes = api, journal, notes
        self._created: set[str] = set()

    async def trigger(self, dag: str, run_id: str, date: datetime, interval: Interval, conf: dict[str, Any]) -> None:
        self._notes.add(RunNote(dag=dag, run_id=run_id))
        self._created.add(run_id)
        followed = Followed()
        for step in range(_MOST_DATES):
            try:
                stored = date + timedelta(microseconds=step)
                await to_the_end(self._api.trigger(dag, run_id, stored, interval, conf))  # or it could outlive its undo
                break
            except HttpError as error:  # 409: the date is taken, by an earlier run that was left
                if error.status != 409 or step == _MOST_DATES - 1:
                    raise
        self._journal.runs[dag, run_id] = followed

    async def clear(self, dag: str, run_id: str, tasks: Sequence[tuple[str, int]]) -> None:
        assert (dag, run_id) in self._journal.runs
        await self._api.clear(dag, run_id, tasks)

    async def tries(self, dag: str, run_id: str, task: str, map_index: int) -> tuple[int, ...]:
        return await self._api.tries(dag, run_id, task, map_index)

    async def others(self, dag: str, **filters: object) -> Collection[str]:
        runs, _ = await self._api.listing(f"/dags/{dag}/dagRuns", "dag_runs", **filters)
        return [run["dag_run_id"] for run in runs if run["dag_run_id"] not in self._created]

    async def save_logs(self, key: RunKey, followed: Followed, folder: Path) -> None:
        """Those of tasks that failed or were retried. They only explain findings, so one that is refused is no loss."""
        troubled = {
            it: course for it, course in followed.courses.items() if course.number > 1 or course.state == "failed"
        }
        tries = [(*instance, number + 1) for instance, course in troubled.items() for number in range(course.number)]
        for task, map_index, number in tries[:_MOST_LOGS]:
            place = folder / f"task_id={task}" / (f"map_index={map_index}" if map_index >= 0 else "")
            with contextlib.suppress(HttpError):
                text = await self._api.log(*key, task, map_index, number)
                place.mkdir(parents=True, exist_ok=True)
                (place / f"attempt={number}.log").write_text(text, encoding="utf-8")

"""Asks a DAG's own timetable which dates and intervals its scheduled runs get."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from typing import Any

import pendulum  # type: ignore[import-not-found]
from airflow.serialization import serialized_objects
from airflow.timetables.base import TimeRestriction

_MOST_RUNS_WALKED = 2000


class Schedule:
    def __init__(self, dag: Any) -> None:
        # The scheduler's view of the DAG: from 3.2, the timetables in DAG files cannot compute anything.
        serializer = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
        self._timetable = serializer.from_dict(serializer.to_dict(dag)).timetable
        starts = [start for start in (dag.start_date, *(task.start_date for task in dag.tasks)) if start]
        self.start: datetime | None = min(starts, default=None)
        self._end = dag.end_date
        self._now = datetime.now(timezone.utc)
        self._today = self._now.replace(hour=0, minute=0, second=0, microsecond=0)
        self.changes_at = self._today + timedelta(days=1)  # when the default date next moves
        self._first = self._runs(self.start or self._today - timedelta(days=366), 8)
        gaps = [b.run_after - a.run_after for a, b in zip(self._first, self._first[1:])]
        self.period = min(gaps).total_seconds() if gaps else None

    def intervals(self, dates: Iterable[str]) -> dict[str, dict[str, datetime]]:
        """By date, and under "default"."""
        return {"default": self._latest(), **{date: self._at(datetime.fromisoformat(date)) for date in dates}}

    def first_date(self) -> list[str]:
        """If it comes before the default one. `explore` turns to it when the default date has nothing to do."""
        first = self._first[0].data_interval.start if self._first else self.start
        if first is None or first >= self._latest()["logical_date"]:
            return []
        return [datetime.fromtimestamp(first.timestamp(), timezone.utc).isoformat()]

    def _at(self, date: datetime) -> dict[str, datetime]:
        runs = self._runs(date, 1) if self.period else []
        length = runs[0].data_interval.end - runs[0].data_interval.start if runs else timedelta()
        if runs and runs[0].data_interval.start == date:
            return {"logical_date": date, "start": date, "end": runs[0].data_interval.end}
        return {"logical_date": date, "start": date, "end": date + timedelta(seconds=length.total_seconds())}

    def _latest(self) -> dict[str, datetime]:
        until = min(self._now, self._end or self._now)
        if self.period:
            # Steps back from now in whole periods, so that a `timedelta` schedule stays in step with its start.
            first, step = self._first[0].data_interval.start, timedelta(seconds=self.period)
            periods, back = int((until - first).total_seconds() // self.period), 2
            while back < 4 * max(periods, 1):
                runs = self._runs(first + step * max(periods - back, 0), min(back + 2, _MOST_RUNS_WALKED))
                past = [run for run in runs if run.run_after <= self._now and run.data_interval.start <= until]
                if past:
                    coming = (run.run_after for run in runs if run.run_after > self._now)
                    self.changes_at = min(self.changes_at, next(coming, self.changes_at))
                    return self._at(past[-1].data_interval.start)
                back *= 2
        return self._at(max(min(self._today, until), min(self.start or self._today, self._now)))

    def _runs(self, earliest: datetime, count: int) -> list[Any]:
        restriction = TimeRestriction(earliest=pendulum.instance(earliest), latest=None, catchup=True)
        runs: list[Any] = []
        while self._timetable.periodic and len(runs) < count:
            last = runs[-1].data_interval if runs else None
            run = self._timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
            if run is None or run.data_interval is None:
                break
            runs.append(run)
        return runs

"""A second run of the same interval. The two take turns, so that they interleave the same way every time."""

import time
from collections import Counter
from typing import TYPE_CHECKING

from airflow_chaos.faults.base import Disruption, Moment, disrupts
from airflow_chaos.gate import Hit, Release
from airflow_chaos.history import MAIN, Try
from airflow_chaos.runner.recorder import wait_for_change
from airflow_chaos.scenario.model import Fault

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

OVERLAP = "overlap"
_TURN_ENDS = ("start", "after_commit", "after_request", "file_closed", "end")
# Seconds that a task waits for its twin, which may be blocked on a lock that the task holds, or kept out by a pool.
_PATIENCE_ONCE_STARTED = 10
_PATIENCE = 30


@disrupts(("overlap",), "run")
class Overlap(Disruption):
    lands: Moment = "before_run"

    def __init__(self, index: int, fault: Fault, trial: "Trial") -> None:
        super().__init__(index, fault, trial)
        self._turns: Counter[Try] = Counter()
        dag = trial.dags[trial.scenario.dag]
        self._forbidden = dag.max_active_runs == 1 or any(task.depends_on_past for task in dag.tasks.values())
        if self._forbidden:
            self.lands = "after_run"
            self.note = "The DAG sets max_active_runs=1 or depends_on_past, so the second run followed the first."

    async def inject(self, hit: Hit | None) -> Release:
        await self.trial.start_run(OVERLAP, "overlap", self.trial.interval)
        if self._forbidden or hit:
            self.touch(None)
        return Release.PASS

    def paces(self, point: str) -> bool:
        return point in _TURN_ENDS and self.fault.at is None and not self._forbidden

    async def pace(self, point: str, by: Try) -> None:
        if by.number != 1 or by.run not in (MAIN, OVERLAP):
            return
        twin = by.model_copy(update={"run": OVERLAP if by.run == MAIN else MAIN})
        self._turns[by] += 1
        self.trial.recorder.notify()
        needed = self._turns[by] + (by.run == OVERLAP)  # the main run goes first
        began = time.monotonic()
        while time.monotonic() - began < (_PATIENCE_ONCE_STARTED if self._turns[twin] else _PATIENCE):
            changed = self.trial.recorder.watch()
            if self._turns[twin]:
                self.touch(None)
            if self._turns[twin] >= needed or not self._may_come(twin):
                return
            await wait_for_change(changed, 0.5)

    def _may_come(self, twin: Try) -> bool:
        run = self.trial.tracker.labelled(twin.run)
        if run is None:
            return True
        task = run.tasks.get((twin.task, twin.map_index))
        if task is None:  # behind another task, which is worth waiting for unless that one waits for a retry
            return not run.ended and not run.tasks_in(("up_for_retry", "up_for_reschedule"))
        return task.of.number <= 1 and task.state in ("scheduled", "queued", "running")

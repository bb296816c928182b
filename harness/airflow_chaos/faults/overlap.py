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
        self._done: set[Try] = set()  # those that wait for their twin no more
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
        if by.number != 1 or by.run not in (MAIN, OVERLAP) or by in self._done:
            return
        twin = by.model_copy(update={"run": OVERLAP if by.run == MAIN else MAIN})
        self._turns[by] += 1
        self.trial.recorder.notify()
        if not await self._await_turn(by, twin) or point == "end":
            self._done.add(by)

    async def _await_turn(self, by: Try, twin: Try) -> bool:
        """False if the twin never started. Only runs that met, or that Airflow kept apart, count as tested."""
        needed = self._turns[by] + (by.run == OVERLAP)  # the main run goes first
        began = time.monotonic()
        while time.monotonic() - began < (_PATIENCE_ONCE_STARTED if self._turns[twin] else _PATIENCE):
            changed = self.trial.recorder.watch()
            if self._turns[twin] and twin not in self._done:
                self.touch(None)
            if self._turns[twin] >= needed or not self._may_come(twin):
                return True
            await wait_for_change(changed, 0.5)
        if self._state_of(twin) == "scheduled":  # a pool, or a limit on the task's instances
            self.touch(None)
        return bool(self._turns[twin])

    def _state_of(self, of: Try) -> str:
        run = self.trial.tracker.labelled(of.run)
        task = run.tasks.get((of.task, of.map_index)) if run else None
        return "none" if task is None else task.state if task.of.number <= 1 else "retried"

    def _may_come(self, twin: Try) -> bool:
        run = self.trial.tracker.labelled(twin.run)
        if run is None:
            return True
        state = self._state_of(twin)
        if state == "none":  # behind another task, which is worth waiting for unless that one waits for a retry
            return not run.ended and not run.tasks_in(("up_for_retry", "up_for_reschedule"))
        return state in ("scheduled", "queued", "running")

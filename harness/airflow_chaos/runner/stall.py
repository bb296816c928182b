"""Tells a run that has stopped making progress from one that has cause to wait."""

import time
from typing import TYPE_CHECKING

from airflow_chaos.checks.retry_model import wait_range
from airflow_chaos.history import (
    CodeEnded,
    Connected,
    FaultHealed,
    FaultLanded,
    Migrated,
    PartDied,
    RetryPlanned,
    RunState,
    Skipped,
    TaskState,
)
from airflow_chaos.runner.tracker import AT_WORK, WAITING, WANTING_A_SLOT, Task

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

# A sensor that waits for something which no skip brings nearer would otherwise poke until its timeout, days away.
_MOST_POKES = 30
_SILENCE_UNDER_LOAD = 8  # times the clean run's longest
_STEPS = (TaskState, RunState, RetryPlanned, CodeEnded, FaultLanded, FaultHealed, Migrated)
_TIMER_MARGIN = 1.1
_BUSY_CLEAN_RUN = 30  # times `stuck_after`, for a task that is silent but computing


class StallWatch:
    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self.longest_silence = 0.0
        self._events_seen = 0
        self._heard_at = self._excused_until = time.monotonic()
        self._cpu = 0.0

    @property
    def silence(self) -> float:
        return time.monotonic() - self._heard_at

    def excuse(self) -> None:
        self._excused_until = time.monotonic()

    def pokes_in_vain(self, task: Task) -> bool:
        no_fault_to_outlast = self._trial.faults.next_boundary() is None
        return task.pokes > _MOST_POKES and task.state != "up_for_retry" and no_fault_to_outlast

    def stalled_for(self) -> float | None:
        trial = self._trial
        under_way = list(trial.tracker.tasks_in((*WAITING, *AT_WORK, *WANTING_A_SLOT)))
        if not (under_way and all(map(self.pokes_in_vain, under_way))):
            if self._has_progressed():
                self.longest_silence = max(self.longest_silence, self.silence)
                self._heard_at = time.monotonic()
            elif self._has_cause_to_wait():
                self.excuse()
        seconds = time.monotonic() - max(self._heard_at, self._excused_until)
        limit = max(trial.project.stuck_after, trial.stack.slowest_detection * _TIMER_MARGIN)
        if trial.reference:
            limit += _SILENCE_UNDER_LOAD * trial.reference.longest_silence
        elif seconds > limit and self.silence < limit * _BUSY_CLEAN_RUN and self._computes():
            self.excuse()
            return None
        return seconds * trial.stack.speed if seconds > limit else None

    def _has_progressed(self) -> bool:
        """Airflow can call a stuck task's callbacks for ever, and what they do is no progress."""
        events = self._trial.recorder.events
        fresh, self._events_seen = events[self._events_seen :], len(events)
        if self._trial.executions.live:
            return any(not isinstance(event, Skipped | PartDied | Connected) for event in fresh)
        return any(isinstance(event, _STEPS) for event in fresh)

    def _has_cause_to_wait(self) -> bool:
        trial, clock = self._trial, self._trial.recorder.clock
        if clock.running and trial.faults.next_boundary() is not None:
            return True
        if any(task.due is not None and task.due > clock.now() for task in trial.tracker.tasks_in(WAITING)):
            return True
        if not trial.stack.own:
            return trial.switchboard.journal.blind or self._retry_may_not_be_due()
        others_hold_slots = any(other.executions.live for other in trial.switchboard.trials if other is not trial)
        return others_hold_slots and any(trial.tracker.tasks_in(WANTING_A_SLOT))

    def _retry_may_not_be_due(self) -> bool:
        """Before 3.4, the REST API does not say when it is."""
        trial = self._trial
        dag = trial.dags[trial.scenario.dag]
        waiting = (task for task in trial.tracker.tasks_in(("up_for_retry",)) if task.of.task in dag.tasks)
        now = trial.recorder.clock.now()
        return any(now < task.since + wait_range(dag, task.of.task, task.of.number).high for task in waiting)

    def _computes(self) -> bool:
        if not self._trial.stack.own:  # its processes cannot be seen
            return any(self._trial.tracker.tasks_in((*AT_WORK, "up_for_reschedule")))
        before, self._cpu = self._cpu, sum(process.cpu_seconds() for process in self._trial.executions.processes())
        return self._trial.wiring.tap.busy or self._cpu - before > 0.05 * self._trial.project.stuck_after

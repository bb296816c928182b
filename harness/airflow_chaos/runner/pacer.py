"""Drives a scenario's clock: it runs while work is done, stands while tasks wait for a slot, and skips idle time."""

import asyncio
import time
from typing import TYPE_CHECKING

from airflow_chaos.faults.warehouse import WarehousePause
from airflow_chaos.history import Skipped, Stalled
from airflow_chaos.runner.recorder import wait_for_change
from airflow_chaos.runner.tracker import AT_WORK, WAITING, WANTING_A_SLOT, Run, Task

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

_LOOK_EVERY = 0.25
_LOOK_SOON = 0.04  # when only the scheduler's next pass is awaited
# A sensor that waits for something which no skip brings nearer would otherwise poke until its timeout, days away.
_MOST_POKES_SKIPPED = 30
_SILENCE_UNDER_LOAD = 8  # times the clean run's longest
_BUSY_CLEAN_RUN = 30  # times `stuck_after`, for a task that is silent but computing


class Pacer:
    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self._tracker, self._clock = trial.tracker, trial.recorder.clock
        self.longest_silence = 0.0
        self._heard = (0, time.monotonic())  # how many events there were, and when that last changed
        self._excused_until = 0.0
        self._cpu = 0.0
        self._clock.running = trial.real_time

    async def until_quiet(self) -> bool:
        """Returns once the runs have ended and nothing of theirs is left working, or with False if they stall."""
        trial = self._trial
        self._excused_until = time.monotonic()
        while True:
            changed = trial.recorder.watch()
            trial.raise_if_spoiled()
            await trial.faults.settle()
            await self._learn_pokes()
            working = self._working()
            if not working and not self._tracker.unfinished():
                await trial.switchboard.journal.catch_up()  # a last task may just have triggered a run
                if not self._tracker.unfinished():
                    self._clock.running = trial.real_time
                    return True
            self._clock.running = working or trial.real_time
            if not self._clock.running and (moment := self._next_event_if_idle()):
                await self.skip_to(moment)
                continue
            if seconds := self._stalled_for():
                trial.recorder.record(Stalled(seconds=seconds))
                return False
            await self._wait(changed)

    async def skip_to(self, moment: float) -> None:
        trial = self._trial
        seconds = moment - self._clock.now()
        trial.recorder.record(Skipped(seconds=seconds))
        self._clock.advance_to(moment)
        await trial.faults.settle()  # a fault that ends as a retry falls due has healed by then
        for run in self._tracker.unfinished():
            await trial.stack.airflow.database.rewind(
                run.dag,
                run.run_id,
                seconds + 0.001,
                sensors=any(task.pokes for task in run.tasks.values()),
                run_timeout=self._times_out_at(run) is not None,
            )
        trial.switchboard.wake_scheduler()

    def _working(self) -> bool:
        trial = self._trial
        warehouse_works = trial.wiring.tap.busy and not trial.faults.any_active(WarehousePause)
        return bool(trial.executions.processes() or any(self._tracker.tasks_in(AT_WORK)) or warehouse_works)

    async def _learn_pokes(self) -> None:
        for run in self._tracker.unfinished():
            for task in run.tasks_in(("up_for_reschedule",)):
                if task.due is None:
                    database = self._trial.stack.airflow.database
                    wait = await database.seconds_to_reschedule(run.dag, run.run_id, task.of.task)
                    if task.state == "up_for_reschedule":
                        task.due = task.since + wait

    def _times_out_at(self, run: Run) -> float | None:
        timeout = self._trial.dags[run.dag].dagrun_timeout
        return None if timeout is None else run.began + timeout

    def _next_event_if_idle(self) -> float | None:
        """Idle means that the scheduler has seen each run as it now stands, and found nothing to start."""
        now, moments = self._clock.now(), [self._trial.faults.next_boundary()]
        for run in self._tracker.unfinished():
            waiting = run.tasks_in(WAITING)
            if not waiting or run.tasks_in(WANTING_A_SLOT) or run.looked_at <= run.changed_at:
                return None
            if any(task.due is None or self._pokes_in_vain(task) for task in waiting):
                return None
            moments += [self._times_out_at(run), *(task.due for task in waiting)]
        first = min((moment for moment in moments if moment is not None), default=now)
        return first if first > now else None

    def _pokes_in_vain(self, task: Task) -> bool:
        no_fault_to_outlast = self._trial.faults.next_boundary() is None
        return task.pokes > _MOST_POKES_SKIPPED and task.state != "up_for_retry" and no_fault_to_outlast

    def _stalled_for(self) -> float | None:
        trial, now = self._trial, time.monotonic()
        count, heard_at = self._heard
        under_way = list(self._tracker.tasks_in((*WAITING, *AT_WORK, *WANTING_A_SLOT)))
        polling = bool(under_way) and all(map(self._pokes_in_vain, under_way))
        if len(trial.recorder.events) != count and not polling:
            self.longest_silence = max(self.longest_silence, now - heard_at)
            self._heard = (len(trial.recorder.events), now)
            return None
        if not polling and self._has_cause_to_wait():
            self._excused_until = now
        silence = now - max(heard_at, self._excused_until)
        limit = trial.project.stuck_after
        if trial.reference:
            limit += _SILENCE_UNDER_LOAD * trial.reference.longest_silence
        elif silence > limit and now - heard_at < limit * _BUSY_CLEAN_RUN and self._computes():
            self._excused_until = now
            return None
        return silence if silence > limit else None

    def _has_cause_to_wait(self) -> bool:
        trial, now = self._trial, self._clock.now()
        if self._clock.running and trial.faults.next_boundary() is not None:
            return True
        if any(task.due is not None and task.due > now for task in self._tracker.tasks_in(WAITING)):
            return True
        others_hold_slots = any(other.executions.live for other in trial.switchboard.trials if other is not trial)
        return others_hold_slots and any(self._tracker.tasks_in(WANTING_A_SLOT))

    def _computes(self) -> bool:
        before, self._cpu = self._cpu, sum(process.cpu_seconds() for process in self._trial.executions.processes())
        return self._trial.wiring.tap.busy or self._cpu - before > 0.05 * self._trial.project.stuck_after

    async def _wait(self, changed: asyncio.Event) -> None:
        trial = self._trial
        timeout = _LOOK_EVERY
        # No row changes when a worker reports a killed task, or when a retry falls due, so nothing else would wake it.
        if not trial.executions.live and not any(self._tracker.tasks_in(WANTING_A_SLOT)):
            timeout = _LOOK_SOON if time.monotonic() - self._heard[1] < 1 else _LOOK_EVERY
        if self._clock.running and (boundary := trial.faults.next_boundary()) is not None:
            timeout = min(timeout, max(boundary - self._clock.now(), 0))
        await wait_for_change(changed, timeout)
        if not changed.is_set():
            trial.switchboard.wake_scheduler()

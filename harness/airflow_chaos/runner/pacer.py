"""Drives a scenario's clock: it runs while work is done, stands while tasks wait for a slot, and skips idle time."""

import asyncio
import time
from typing import TYPE_CHECKING

from airflow_chaos.faults.platform import PlatformFault
from airflow_chaos.faults.warehouse import WarehousePause
from airflow_chaos.history import Stalled
from airflow_chaos.runner.recorder import wait_for_change
from airflow_chaos.runner.stall import StallWatch
from airflow_chaos.runner.tracker import AT_WORK, WAITING, WANTING_A_SLOT, Run, Task

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

_LOOK_EVERY = 0.25
_LOOK_SOON = 0.04  # when only the scheduler's next pass is awaited


class Pacer:
    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self._tracker, self._clock = trial.tracker, trial.recorder.clock
        self.stall = StallWatch(trial)
        self._unwound = 0.0  # skipped seconds that Airflow's timers have yet to be moved by
        self._hurrying_since: float | None = None
        self._clock.running = trial.real_time

    async def until_quiet(self) -> bool:
        """Returns once the runs have ended and nothing of theirs is left working, or with False if they stall."""
        trial = self._trial
        self.stall.excuse()
        while True:
            changed = trial.recorder.watch()
            trial.raise_if_spoiled()
            await trial.faults.settle()
            await self._sync_with_airflow()
            working = self._working()
            if not working and not self._tracker.unfinished():
                if self._database_answers():
                    await trial.switchboard.journal.catch_up()  # a last task may just have triggered a run
                if not self._tracker.unfinished() and not trial.switchboard.journal.blind:
                    self._clock.running = trial.real_time
                    return True
            airflow_is_broken = trial.faults.any_active(PlatformFault) is not None  # it must live through that
            moment = None if working or airflow_is_broken else self._next_event_if_idle()
            if moment is not None and await trial.before_skipping() and not trial.real_time:
                self._skip_to(moment)
                continue
            awaits_timers = trial.stack.breakable and not trial.executions.live and self.stall.silence > _LOOK_EVERY
            self._clock.running = working or trial.real_time or airflow_is_broken or awaits_timers
            self._hurry(airflow_is_broken or awaits_timers)
            if seconds := self.stall.stalled_for():
                trial.recorder.record(Stalled(seconds=seconds))
                return False
            await self._wait(changed)

    def _skip_to(self, moment: float) -> None:
        self._unwound += self._trial.recorder.skip_to(moment)

    def _hurry(self, hurrying: bool) -> None:
        """While Airflow's shortened timers are all that matters, scenario time passes as fast as they do."""
        now, speed = time.monotonic(), self._trial.stack.speed
        if hurrying and self._hurrying_since is not None and speed > 1:
            moment = self._clock.now() + (now - self._hurrying_since) * (speed - 1)
            self._skip_to(min(moment, self._trial.faults.next_boundary() or moment))
        self._hurrying_since = now if hurrying else None

    def _database_answers(self) -> bool:
        """A frozen or cut-off part of Airflow can hold its locks for as long as the fault lasts."""
        return self._trial.faults.any_active(PlatformFault) is None

    async def _sync_with_airflow(self) -> None:
        """After faults have settled, so that one which ends as a retry falls due has healed by then."""
        if not (self._trial.stack.own and self._database_answers()):
            return
        database = self._trial.own.airflow.database
        seconds, self._unwound = self._unwound, 0
        for run in self._tracker.unfinished():
            if seconds:
                sensors = any(task.pokes for task in run.tasks.values())
                run_timeout = self._times_out_at(run) is not None
                await database.rewind(run.dag, run.run_id, seconds + 0.001, sensors=sensors, run_timeout=run_timeout)
            for task in run.tasks_in(("up_for_reschedule",)):
                if task.due is None:
                    wait = await database.seconds_to_reschedule(run.dag, run.run_id, task.of.task)
                    if task.state == "up_for_reschedule":
                        task.due = task.since + wait
        if seconds:
            self._trial.switchboard.wake_scheduler()

    def _working(self) -> bool:
        trial = self._trial
        warehouse_works = trial.wiring.warehouse_is_busy and not trial.faults.any_active(WarehousePause)
        idle = [task.of for run in self._tracker.unfinished() for task in self._awaiting_a_child(run)]
        idle_processes = [trial.executions.process_of(of) for of in idle]
        return (
            warehouse_works
            or any(process not in idle_processes for process in trial.executions.processes())
            or any(task.of not in idle for task in self._tracker.tasks_in(AT_WORK))
        )

    def _awaiting_a_child(self, run: Run) -> list[Task]:
        """Tasks that only watch a triggered run, while that waits for a retry."""
        children = (other for other in self._tracker.unfinished() if other.role == "triggered" and other is not run)
        if not any(child.tasks_in(WAITING) for child in children):
            return []
        specs = self._trial.dags[run.dag].tasks
        return [task for task in run.tasks_in(AT_WORK) if "TriggerDagRun" in specs[task.of.task].operator]

    def _times_out_at(self, run: Run) -> float | None:
        timeout = self._trial.dags[run.dag].dagrun_timeout
        return None if timeout is None else run.began + timeout

    def _next_event_if_idle(self) -> float | None:
        """Idle means that the scheduler has seen each run as it now stands, and found nothing to start."""
        now, moments = self._clock.now(), [self._trial.faults.next_boundary()]
        for run in self._tracker.unfinished():
            waiting = run.tasks_in(WAITING)
            held_up = waiting or self._awaiting_a_child(run)
            if not held_up or run.tasks_in(WANTING_A_SLOT) or (waiting and run.looked_at <= run.changed_at):
                return None
            if any(task.due is None or self.stall.pokes_in_vain(task) for task in waiting):
                return None
            moments += [self._times_out_at(run), *(task.due for task in waiting)]
        first = min((moment for moment in moments if moment is not None), default=now)
        return first if first > now else None

    async def _wait(self, changed: asyncio.Event) -> None:
        trial = self._trial
        # No row changes when a worker reports a killed task, or when a retry falls due, so nothing else would wake it.
        awaits_scheduler = not trial.executions.live and not any(self._tracker.tasks_in(WANTING_A_SLOT))
        timeout = _LOOK_SOON if awaits_scheduler and self.stall.silence < 1 else _LOOK_EVERY
        if self._clock.running and (boundary := trial.faults.next_boundary()) is not None:
            timeout = min(timeout, max(boundary - self._clock.now(), 0))
        await wait_for_change(changed, timeout)
        if not changed.is_set():
            trial.switchboard.wake_scheduler()

"""Runs trials on one stack: gives each a turn and a lane, and watches the stack while they run."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from airflow_chaos.errors import StackError
from airflow_chaos.faults.attached import disruption_on
from airflow_chaos.history import Aborted, History, Migrated, PartDied, Started
from airflow_chaos.runner.migration import Migration
from airflow_chaos.runner.reference import Reference
from airflow_chaos.runner.switchboard import Switchboard
from airflow_chaos.runner.trial import SharesState, Trial
from airflow_chaos.runner.turns import Turns
from airflow_chaos.scenario.model import Fault, Scenario
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.base import Stack
from airflow_chaos.stack.inspection import Inspection
from airflow_chaos.stack.runtime import Programs

_WATCH_EVERY = 0.2


@dataclass(frozen=True)
class Outcome:
    history: History
    logs: dict[str, Path]  # each run's folder of task logs, by label
    secrets: tuple[str, ...]
    serial: bool
    longest_silence: float


def _restore_shared_files(trial: Trial) -> None:
    trial.own.folder.outside.restore()
    trial.own.source.copy_to(trial.own.layout.home)


class Bench:
    def __init__(self, stack: Stack, inspection: Inspection, jobs: int, real_time: bool) -> None:
        self.stack, self.inspection, self._real_time = stack, inspection, real_time
        self.serial_reasons = {dag.id: dag.serial_reason for dag in inspection.dags.values() if dag.serial_reason}
        self._switchboard = Switchboard(stack)
        self._turns = Turns(jobs)
        self._migration: Migration | None = None
        self._ordinary = 0  # trials under way or waiting that leave Airflow itself alone
        self._setting_up = asyncio.Lock()
        self._serial_turns = 0  # odd while a serial trial runs

    def migrate_to(self, project: Project, programs: Programs) -> None:
        assert self.stack.own
        self._migration = Migration(self.stack.own, project, programs, self._setting_up)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with self._switchboard.listening():
            watching = asyncio.create_task(self._watch())
            try:
                yield
            finally:
                watching.cancel()

    async def run(
        self,
        scenario: Scenario,
        conclude: Callable[[Trial], Awaitable[None]],
        reference: Reference | None = None,
        *,
        explored: bool = False,
        alone: bool = False,
        on_start: Callable[[], None] = lambda: None,
    ) -> Outcome:
        start = Started(
            scenario=scenario,
            dags=self.inspection.family(scenario.dag),
            clean=reference.clean if reference else None,
            airflow_version=self.stack.airflow_version,
            real_time=self._real_time,
            xcom_limit=self.stack.project.xcom_limit,
            sampled=self.stack.own is None,
            explored=explored,
        )
        breaks_airflow = any(map(self._breaks_airflow, scenario.faults))
        if breaks_airflow:  # after the others, since each change of set-up restarts Airflow
            while self._ordinary:
                await asyncio.sleep(_WATCH_EVERY)
        self._ordinary += not breaks_airflow
        try:
            return await self._run(start, conclude, reference, alone or scenario.serial, breaks_airflow, on_start)
        finally:
            self._ordinary -= not breaks_airflow

    def _breaks_airflow(self, fault: Fault) -> bool:
        kind = disruption_on(self.stack, fault)
        return bool(kind and kind.needs_short_timers(fault))

    async def _run(
        self,
        start: Started,
        conclude: Callable[[Trial], Awaitable[None]],
        reference: Reference | None,
        alone: bool,
        breaks_airflow: bool,
        on_start: Callable[[], None],
    ) -> Outcome:
        scenario, migration = start.scenario, self._migration
        upgrade_first = False
        while True:
            serial = scenario.dag in self.serial_reasons
            async with (
                self._turns.take(serial, alone or breaks_airflow),
                migration.aboard() if migration else nullcontext(),
                self.stack.lane() as lane,
            ):
                if migration and upgrade_first:
                    await migration.upgrade()
                async with self._setting_up:
                    await self.stack.make_breakable(breaks_airflow, self._real_time)
                on_start()
                trial = Trial(start, self.stack, self._switchboard, self.inspection, lane, reference, serial)
                must_migrate = reference is not None and not upgrade_first
                if migration and must_migrate:
                    migration.at_first_retry(trial)
                try:
                    history = await (self._run_serial if serial else self._run_in_lane)(trial, conclude)
                except SharesState as shared:
                    self.serial_reasons.setdefault(scenario.dag, str(shared))
                    continue
            if migration and must_migrate and not history.first(Migrated) and not history.first(Aborted):
                upgrade_first = True  # no task waited for a retry, so the new version has not been tried yet
                continue
            runs = trial.tracker.runs.values()
            logs = {run.label: self.stack.task_logs(run.dag, run.run_id) for run in runs}
            secrets = (*trial.executions.by_token, *self.stack.secrets)  # a token may have been renewed
            return Outcome(history, logs, secrets, serial, trial.pacer.stall.longest_silence)

    async def _run_serial(self, trial: Trial, conclude: Callable[[Trial], Awaitable[None]]) -> History:
        self._serial_turns += 1
        _restore_shared_files(trial)
        try:
            return await trial.run(conclude)
        finally:
            _restore_shared_files(trial)
            self._serial_turns += 1

    async def _run_in_lane(self, trial: Trial, conclude: Callable[[Trial], Awaitable[None]]) -> History:
        turns = self._serial_turns

        async def conclude_unless_shared(trial: Trial) -> None:
            # No hook sees every write, but with no serial run about, any change to the home is a lane's doing.
            undisturbed = turns == self._serial_turns and turns % 2 == 0
            if undisturbed and (own := self.stack.own) and own.source.differs_from(own.layout.home):
                raise SharesState("a task writes in Airflow's home")
            await conclude(trial)

        return await trial.run(conclude_unless_shared)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_EVERY)
            try:
                async with self._setting_up:
                    await self._look_after_stack(self._switchboard.trials)
            except StackError as error:
                for trial in self._switchboard.trials:
                    trial.spoil(error)

    async def _look_after_stack(self, trials: list[Trial]) -> None:
        if death := self.stack.obituary():
            for trial in trials:
                trial.spoil(death)
        if self.stack.own is None:
            return
        airflow = self.stack.own.airflow
        for trial in trials:
            for name, process in airflow.dead_parts().items():
                trial.recorder.record(PartDied(part=name, log=process.log_tail().strip()))
        await airflow.supervise()
        if any(trial.serial and any(trial.tracker.tasks_in(("deferred",))) for trial in trials):
            await airflow.ensure_part("triggerer")  # most projects never need one

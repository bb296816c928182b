"""One scenario's course in one lane: trigger, break, wait, recover."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, cast

from airflow_chaos.checks.callbacks import owed_callbacks
from airflow_chaos.dagspec import Interval
from airflow_chaos.errors import ChaosError, InputError
from airflow_chaos.faults.injector import Injector
from airflow_chaos.history import MAIN, Aborted, Finished, History, Settled, Started, TriesListed, Try
from airflow_chaos.rest.http import HttpError
from airflow_chaos.runner.dates import date_offset
from airflow_chaos.runner.disk import DiskWatch
from airflow_chaos.runner.executions import Executions
from airflow_chaos.runner.file_watch import FileWatch
from airflow_chaos.runner.pacer import Pacer
from airflow_chaos.runner.partitions import Partitions
from airflow_chaos.runner.recorder import Recorder, wait_for_change
from airflow_chaos.runner.recovery import casualties, clear
from airflow_chaos.runner.reference import Reference
from airflow_chaos.runner.switchboard import RUN_PREFIX, Switchboard
from airflow_chaos.runner.tracker import Role, Run, Tracker
from airflow_chaos.runner.wiring import Wiring
from airflow_chaos.stack.base import Lane, Stack
from airflow_chaos.stack.inspection import Inspection
from airflow_chaos.warehouse.rows import count_tables
from airflow_chaos.warehouse.snapshot import RunFacts

if TYPE_CHECKING:
    from airflow_chaos.stack.lane import Lane as OwnLane
    from airflow_chaos.stack.own import OwnStack

_CALLBACK_PATIENCE = 20  # seconds; the DAG processor calls those of a task that died


class SharesState(Exception):
    """The run touched something that lanes share, so it must start again and take its turn."""


class Trial:
    def __init__(
        self,
        start: Started,
        stack: Stack,
        switchboard: Switchboard,
        inspection: Inspection,
        lane: Lane,
        reference: Reference | None,
        serial: bool,
    ) -> None:
        self.scenario, self.dags, self.real_time = start.scenario, start.dags, start.real_time
        self.stack, self.switchboard, self.lane, self.reference = stack, switchboard, lane, reference
        self.project, self.serial = stack.project, serial
        self._inspection = inspection
        self.interval = inspection.interval(self.scenario.dag, self.scenario.logical_date)
        self.output_roots = {str(Path(name)): self.work / name for name in self.project.outputs}
        self.variables: dict[str, str | None] = dict(self.project.variables)
        self.aliases = {str(self.work): "<folder>", str(self.own_lane.scratch): "<scratch>"} if stack.own else {}
        self.stored_dates: set[tuple[str, datetime]] = set()
        # Awaited whenever the runs are idle. False means that the wait was long, so they must be looked at again.
        self.before_skipping: Callable[[], Awaitable[bool]] = lambda: asyncio.sleep(0, True)
        self._callbacks_given_up = 0
        self._spoiled: Exception | None = None
        self._began = datetime.now(UTC)
        self.recorder = Recorder()
        self.recorder.record(start)
        self.tracker = Tracker(self.recorder, self.real_time, start.sampled)
        self.executions = Executions(self)
        self.files = FileWatch(self)
        self.faults = Injector(self)
        self.wiring = Wiring(self)
        self.pacer = Pacer(self)
        self._disk = DiskWatch(self)
        self.partitions = Partitions(self)

    @property
    def own(self) -> "OwnStack":
        """For what needs the agent or the tap. An attached stack has refused every scenario that would come here."""
        assert self.stack.own
        return self.stack.own

    @property
    def own_lane(self) -> "OwnLane":
        return cast("OwnLane", self.lane)

    @property
    def work(self) -> Path:
        # With Airflow's home to itself, a run works there, so that every way of naming a file agrees.
        return self.own.layout.home if self.serial else self.own_lane.work

    async def run(self, conclude: Callable[["Trial"], Awaitable[None]]) -> History:
        """`conclude` looks at the output, if the runs come to an end."""
        try:
            async with AsyncExitStack() as undo:
                await self.wiring.open(undo)
                self.switchboard.trials.append(self)
                undo.callback(self.switchboard.retire, self)
                undo.push_async_callback(self._clean_up)
                if relay := self.stack.own and self.own.api_relay:
                    relay.gate, relay.identify = self.faults, self.executions.by_id.get
                if await self._break_things() and await self._recover():
                    self.raise_if_spoiled()
                    await conclude(self)
                self.raise_if_spoiled()
                if death := self.stack.obituary():
                    raise death
            self.recorder.record(Finished())
        except (SharesState, InputError):
            raise
        except Exception as error:
            cause = self._spoiled or self.stack.obituary() or error
            reason = str(cause) if isinstance(cause, ChaosError) else f"The harness failed: {cause!r}"
            self.recorder.record(Aborted(reason=reason))
        return History(self.recorder.events)

    async def _break_things(self) -> bool:
        for date in self.scenario.earlier_dates:
            interval = self._inspection.interval(self.scenario.dag, date)
            run = await self.start_run(date.isoformat().removesuffix("T00:00:00+00:00"), "earlier", interval)
            if not await self.pacer.until_quiet() or run.state != "success":
                return False
        await self.partitions.note()
        await self.faults.prepare()
        self.faults.armed = True
        while await self.faults.land_next("before_run"):
            pass
        self.main = await self.start_run(MAIN, "main", self.interval)
        while (ended := await self.pacer.until_quiet()) and await self.faults.land_next("after_run"):
            pass
        await self._heal()
        await self._await_callbacks()
        await self._list_tries()
        expected, default = self.scenario.expect.tables, self.project.warehouse.databases[0]
        counts = await asyncio.to_thread(count_tables, self.lane.warehouse.dsn, default, expected) if expected else ()
        self.recorder.record(Settled(tables=counts))
        return ended

    async def _recover(self) -> bool:
        """Does what an operator would do the next morning: clears what the faults made fail."""
        if self.reference is None:
            return True
        for run, tasks in casualties(self, self.reference.clean):
            await clear(self, run, tasks, by="harness")
            if not await self.pacer.until_quiet():
                return False
            await self._await_callbacks()
        return True

    async def start_run(self, label: str, role: Role, interval: Interval) -> Run:
        dag, offset = self.scenario.dag, self._date_offset(interval.logical_date)
        stored = interval.logical_date + timedelta(microseconds=offset)
        self.stored_dates.add((dag, stored))
        run = self.tracker.add(label, role, dag, RUN_PREFIX + secrets.token_hex(6), offset)
        self.aliases[run.run_id] = f"<run id of {label}>" if role == "earlier" else "<run id>"
        try:
            await self.stack.api.trigger(dag, run.run_id, stored, interval, self.scenario.conf)
        except HttpError as error:
            if error.status == 400:
                raise ChaosError(
                    f"Airflow refused to start {dag}; give it a `conf` that it accepts. {error.body}"
                ) from None
            raise
        return run

    def _date_offset(self, date: datetime) -> int:
        dag = self.dags[self.scenario.dag]
        # With no agent to hide it, tasks see the offset, so it must be the same in the clean runs.
        offset = date_offset(self.scenario.name if self.stack.own else dag.id, dag, date)
        taken = {stored for trial in self.switchboard.trials for stored in trial.stored_dates}
        while (dag.id, date + timedelta(microseconds=offset)) in taken:
            offset += 1
        return offset

    async def _heal(self) -> None:
        await self.faults.heal_all()
        await self.stack.recover()

    async def _list_tries(self) -> None:
        """Airflow has been known to forget a try that died."""
        died = {it.of.instance: it.of for it in self.executions.by_token.values() if it.outcome == "died"}
        for of in died.values():
            if run := self.tracker.labelled(of.run):
                numbers = await self.stack.api.tries(run.dag, run.run_id, of.task, of.map_index)
                self.recorder.record(TriesListed(of=of, numbers=numbers))

    async def _await_callbacks(self) -> None:
        if not any(any(task.callbacks.values()) for dag in self.dags.values() for task in dag.tasks.values()):
            return
        deadline = time.monotonic() + _CALLBACK_PATIENCE
        while time.monotonic() < deadline:
            changed = self.recorder.watch()
            owed = owed_callbacks(History(self.recorder.events))
            if owed <= self._callbacks_given_up and not self.executions.in_callback():
                return
            await wait_for_change(changed, 1)
        self._callbacks_given_up = owed

    def facts(self) -> RunFacts:
        tries: list[Try] = [execution.of for execution in self.executions.by_token.values()]
        numbers = tuple(sorted({of.number for of in tries} | {1}))
        return RunFacts(began=self._began, ended=datetime.now(UTC), aliases=self.aliases, tries=numbers)

    def spoil(self, error: Exception) -> None:
        self._spoiled = self._spoiled or error
        self.recorder.notify()

    @contextmanager
    def spoiled_by_errors(self) -> Iterator[None]:
        """For work done on the scenario's behalf in other tasks, whose failure must not pass unseen."""
        try:
            yield
        except Exception as error:
            self.spoil(error)

    def shares_state(self, reason: str) -> None:
        if not self.serial:
            self.spoil(SharesState(reason))

    def triggers_unexpectedly(self, dag: str) -> None:
        self.shares_state(f"a task triggers {dag}")
        if self.serial:
            remedy = "Only a TriggerDagRunOperator with a plain `trigger_dag_id` can be followed."
            self.spoil(ChaosError(f"A task triggered {dag}, which the harness did not expect. {remedy}"))

    def raise_if_spoiled(self) -> None:
        if trouble := self._disk.trouble():
            self.spoil(trouble)
        if self.stack.own and any(self.tracker.tasks_in(("deferred",))):
            self.shares_state("a task defers to the triggerer")
        server = self.stack.own and self.own_lane.warehouse.process
        if server and not server.alive:
            self.spoil(ChaosError(f"The warehouse died by itself, not from a fault.{server.log_tail()}"))
        if self._spoiled:
            raise self._spoiled

    async def _clean_up(self) -> None:
        self.recorder.sealed = True
        for process in self.executions.processes():
            process.kill_family()
        await self._heal()
        await self.stack.end_runs(list(self.tracker.runs), [(run.dag, run.run_id) for run in self.tracker.unfinished()])

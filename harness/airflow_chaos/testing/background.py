"""One stack on an event loop of its own, so that scenarios go on while synchronous code waits for one of them."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack
from dataclasses import dataclass

import uvloop

from airflow_chaos.checks.verdict import Check
from airflow_chaos.errors import ChaosError
from airflow_chaos.faults.base import disruption_for
from airflow_chaos.report.terminal import Terminal
from airflow_chaos.results import ScenarioResult
from airflow_chaos.runner.command import open_out_folder
from airflow_chaos.runner.options import Options
from airflow_chaos.runner.output import compare_output
from airflow_chaos.runner.run import refusal_of, unrunnable, wanted_by
from airflow_chaos.runner.session import Session
from airflow_chaos.runner.trial import Trial
from airflow_chaos.scenario.loading import LoadedScenario
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.base import prepare


@dataclass(frozen=True)
class Job:
    loaded: LoadedScenario
    replay: str | None
    checks: Sequence[Check] = ()
    conclude: Callable[[Trial], Awaitable[None]] = compare_output


class _Silent(Terminal):
    """Whatever this thread printed would show under whichever test happened to be running."""

    def __init__(self) -> None:
        super().__init__()
        self._live = None

    def _print(self, text: str, style: str = "", styled: int | None = None) -> None:
        pass


class Background:
    """The stack starts with the first job."""

    def __init__(self, project: Project, options: Options, command: str) -> None:
        self.project, self._options, self._terminal = project, options, _Silent()
        self._programs = prepare(project, print)
        self.out = open_out_folder(command, project, self._programs, options, self._terminal)
        self._undo = AsyncExitStack()
        self._opening: asyncio.Task[Session] | None = None
        self._preparing = asyncio.Lock()
        self._tasks: list[asyncio.Task[object]] = []
        self._breaking_airflow: list[Future[ScenarioResult]] = []
        self._due = self._ended = 0
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="airflow-chaos", daemon=True)
        self._thread.start()

    def start(self, jobs: Sequence[Job]) -> list[Future[ScenarioResult]]:
        """They all start at once, as lanes allow. A future raises ChaosError if its scenario cannot be run."""
        self._due += len(jobs)
        prepared = asyncio.run_coroutine_threadsafe(self._prepare(jobs, tuple(self._breaking_airflow)), self._loop)
        futures = [
            asyncio.run_coroutine_threadsafe(self._run(job, index, prepared), self._loop)
            for index, job in enumerate(jobs)
        ]
        self._breaking_airflow += [it for job, it in zip(jobs, futures, strict=True) if self._breaks_airflow(job)]
        return futures

    def close(self) -> None:
        """Ends what still runs, removes the stack, and writes the reports."""
        try:
            asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self.out.finish(interrupted=self._ended < self._due)

    def _end_on_close(self) -> None:
        if task := asyncio.current_task():
            self._tasks.append(task)

    async def _open(self) -> Session:
        self._end_on_close()
        opening = Session.open(self.project, self._programs, self._options, self.out, self._terminal)
        return await self._undo.enter_async_context(opening)

    async def _prepare(
        self, jobs: Sequence[Job], after: Sequence[Future[ScenarioResult]]
    ) -> tuple[Session, list[ChaosError | None]]:
        self._end_on_close()
        self._opening = self._opening or asyncio.create_task(self._open())
        session = await self._opening
        # Serving more DAGs needs every part of Airflow, and would start one that a fault has stopped.
        await asyncio.gather(*map(asyncio.wrap_future, after), return_exceptions=True)
        async with self._preparing:
            inspection = await session.stack.inspect(wanted_by([job.loaded for job in jobs]))
            refusals = [refusal_of(job.loaded, session.stack, inspection) for job in jobs]
            dags = {job.loaded.scenario.dag for job, refusal in zip(jobs, refusals, strict=True) if not refusal}
            await session.serve(inspection, dags)
        return session, refusals

    def _breaks_airflow(self, job: Job) -> bool:
        kinds = ((disruption_for(fault, self.project.services), fault) for fault in job.loaded.scenario.faults)
        return any(kind and kind.needs_short_timers(fault) for kind, fault in kinds)

    async def _run(
        self, job: Job, index: int, prepared: Future[tuple[Session, list[ChaosError | None]]]
    ) -> ScenarioResult:
        self._end_on_close()
        session, refusals = await asyncio.wrap_future(prepared)
        scenario, place, refusal = job.loaded.scenario, session.next_place(), refusals[index]
        if refusal:
            result = unrunnable(session, scenario, refusal)
        else:
            result = await session.attempt(scenario, checks=job.checks, conclude=job.conclude)
        result = session.report(place, result, job.replay)
        self._ended += 1
        if refusal:
            raise refusal
        return result

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._undo.aclose()

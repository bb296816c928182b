"""A stack, and the scenarios that one command runs on it."""

import itertools
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager

from airflow_chaos.checks.verdict import judge
from airflow_chaos.report.terminal import Terminal
from airflow_chaos.results import ScenarioResult
from airflow_chaos.runner.bench import Bench
from airflow_chaos.runner.clean_runs import CleanRuns
from airflow_chaos.runner.options import Options
from airflow_chaos.runner.out_folder import OutFolder
from airflow_chaos.runner.output import compare_output
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack import settings
from airflow_chaos.stack.inspection import Inspection
from airflow_chaos.stack.native import NativeStack
from airflow_chaos.stack.provision import Programs


class Session:
    """Use `open`, then `inspect`, `serve` and `run`."""

    def __init__(self, stack: NativeStack, options: Options, out: OutFolder, terminal: Terminal, undo: AsyncExitStack):
        self.stack, self.options, self.out, self.terminal = stack, options, out, terminal
        self._undo = undo
        self._order = itertools.count()
        self._announced: set[str] = set()

    @classmethod
    @asynccontextmanager
    async def open(
        cls, project: Project, programs: Programs, options: Options, out: OutFolder, terminal: Terminal
    ) -> AsyncIterator["Session"]:
        async with AsyncExitStack() as undo:
            stack = await undo.enter_async_context(NativeStack.open(project, programs, options.slots, out.path))
            terminal.say(f"{'Using the warm' if stack.was_warm else 'Starting'} Airflow {programs.airflow_version}")
            out.update(settings=settings.shown(stack.settings))
            out.secrets.append(stack.state.password)
            yield cls(stack, options, out, terminal, undo)

    async def serve(self, inspection: Inspection, dags: Collection[str]) -> None:
        await self.stack.serve(inspection, {member for dag in dags for member in inspection.family(dag)})
        self.bench = Bench(self.stack, inspection, self.options.jobs, self.options.real_time)
        await self._undo.enter_async_context(self.bench.open())
        self.clean_runs = CleanRuns(self.bench, lambda clean, it: str(self.out.path / self.out.keep(clean.name, it)[0]))
        self._undo.push_async_callback(self.clean_runs.close)

    async def run(self, scenario: Scenario, replay: str | None = None) -> ScenarioResult:
        order = self.next_place()
        return self.report(order, await self.attempt(scenario), replay)

    def next_place(self) -> int:
        """Results are listed in the order in which they were asked for."""
        return next(self._order)

    async def attempt(self, scenario: Scenario, explored: bool = False, alone: bool = False) -> ScenarioResult:
        reference = await self.clean_runs.reference(scenario)
        if reference.serial_reason and scenario.dag not in self._announced:
            self._announced.add(scenario.dag)
            self.terminal.say(f"Runs of {scenario.dag} take turns, because {reference.serial_reason}")
        outcome = await self.bench.run(
            scenario,
            compare_output,
            reference,
            explored=explored,
            alone=alone,
            on_start=lambda: self.terminal.began(scenario.name),
        )
        place, history = self.out.keep(scenario.name, outcome)
        result = judge(history)
        findings = tuple(self.out.with_log(place, finding) for finding in result.findings)
        return result.model_copy(update={"findings": findings, "folder": place})

    def report(self, order: int, result: ScenarioResult, replay: str | None = None) -> ScenarioResult:
        result = result.model_copy(update={"replay": replay})
        self.out.add(order, result)
        self.terminal.ended(result)
        return result

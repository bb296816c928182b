"""A stack, and the scenarios that one command runs on it."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime

from airflow_chaos.checks.verdict import Check, judge
from airflow_chaos.report.logs import with_log
from airflow_chaos.report.terminal import Terminal
from airflow_chaos.results import CleanSummary, ScenarioResult
from airflow_chaos.runner.bench import Bench
from airflow_chaos.runner.clean_runs import CleanRuns
from airflow_chaos.runner.clean_summary import summarize_reference
from airflow_chaos.runner.options import Options
from airflow_chaos.runner.out_folder import OutFolder
from airflow_chaos.runner.output import compare_output
from airflow_chaos.runner.trial import Trial
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack import settings
from airflow_chaos.stack.base import Prepared, Stack, open_stack
from airflow_chaos.stack.inspection import Inspection, Wanted
from airflow_chaos.stack.runtime import Programs


class Session:
    """Use `open`, then `inspect`, `serve` and `run`."""

    def __init__(self, stack: Stack, options: Options, out: OutFolder, terminal: Terminal, undo: AsyncExitStack):
        self.stack, self.options, self.out, self.terminal = stack, options, out, terminal
        self.default_dates: dict[str, datetime] = {}  # by DAG; set before `serve`, they replace the timetables' own
        self.attempted: dict[str, tuple[Scenario, bool]] = {}  # by name: the scenario, and whether it was explored
        self.migrates_to: tuple[Project, Programs] | None = None  # set before `serve`
        self._undo = undo
        self._served: set[str] | None = None
        self._summaries: dict[int, CleanSummary] = {}  # by the id of a reference, which `clean_runs` keeps alive
        self._order = itertools.count()
        self._announced: set[str] = set()

    @classmethod
    @asynccontextmanager
    async def open(
        cls, project: Project, programs: Prepared, options: Options, out: OutFolder, terminal: Terminal
    ) -> AsyncIterator["Session"]:
        async with AsyncExitStack() as undo:
            stack = await undo.enter_async_context(open_stack(project, programs, options.slots, out.path))
            verb = "Attached to" if stack.own is None else "Using the warm" if stack.own.was_warm else "Starting"
            terminal.say(f"{verb} Airflow {programs.airflow_version}")
            undo.callback(lambda: out.update(settings=settings.shown(stack.settings)))  # some faults change them
            out.secrets += stack.secrets
            yield cls(stack, options, out, terminal, undo)

    @property
    def is_serving(self) -> bool:
        return self._served is not None

    async def serve(self, inspection: Inspection, dags: Collection[str]) -> None:
        """It may be called again, with further DAGs or dates, while scenarios run."""
        inspection = await self._with_default_dates(inspection, dags)
        families = {member for dag in dags for member in inspection.family(dag)}
        await self.stack.serve(inspection, families - (self._served or set()))
        if self._served is not None:
            self._served |= families
            self._add_to_bench(inspection)
            return
        self._served = families
        jobs, real_time = (self.options.jobs, self.options.real_time) if self.stack.own else (1, True)
        self.bench = Bench(self.stack, inspection, jobs, real_time)
        if self.migrates_to:
            self.bench.migrate_to(*self.migrates_to)
        await self._undo.enter_async_context(self.bench.open())
        self.clean_runs = CleanRuns(self.bench, lambda clean, it: str(self.out.path / self.out.keep(clean.name, it)[0]))
        self._undo.push_async_callback(self.clean_runs.close)

    async def _with_default_dates(self, inspection: Inspection, dags: Collection[str]) -> Inspection:
        moved = {}
        for dag in self.default_dates.keys() & set(dags):
            date, spec = self.default_dates[dag], inspection.dags[dag]
            lives = (spec.start_date or date) <= date <= (spec.end_date or date)
            if lives and date != inspection.interval(dag, None).logical_date:
                moved[dag] = date
        if not moved:
            return inspection
        asked = await self.stack.inspect(Wanted.of({dag: [date] for dag, date in moved.items()}))
        intervals = {dag: inspection.intervals[dag] | {"default": asked.interval(dag, moved[dag])} for dag in moved}
        return inspection.model_copy(update={"intervals": inspection.intervals | intervals})

    def _add_to_bench(self, inspection: Inspection) -> None:
        known = self.bench.inspection
        intervals = {dag: dates | known.intervals.get(dag, {}) for dag, dates in inspection.intervals.items()}
        self.bench.inspection = known.model_copy(
            update={"dags": inspection.dags | known.dags, "intervals": known.intervals | intervals}
        )
        for dag in inspection.dags.values():
            if dag.serial_reason:
                self.bench.serial_reasons.setdefault(dag.id, dag.serial_reason)

    async def run(self, scenario: Scenario, replay: str | None = None) -> ScenarioResult:
        order = self.next_place()
        return self.report(order, await self.attempt(scenario), replay)

    def next_place(self) -> int:
        """Results are listed in the order in which they were asked for."""
        return next(self._order)

    async def attempt(
        self,
        scenario: Scenario,
        explored: bool = False,
        alone: bool = False,
        checks: Sequence[Check] = (),
        conclude: Callable[[Trial], Awaitable[None]] = compare_output,
    ) -> ScenarioResult:
        self.attempted[scenario.name] = scenario, explored
        has_clean_run = self.stack.own or self.stack.seed_snapshot()
        reference = await self.clean_runs.reference(scenario) if has_clean_run else None
        if reference and reference.serial_reason and scenario.dag not in self._announced:
            self._announced.add(scenario.dag)
            self.terminal.say(f"Runs of {scenario.dag} take turns, because {reference.serial_reason}")
        outcome = await self.bench.run(
            scenario,
            conclude,
            reference,
            explored=explored,
            alone=alone,
            on_start=lambda: self.terminal.began(scenario.name),
        )
        place, history = self.out.keep(scenario.name, outcome)
        result = judge(history, checks)
        findings = tuple(with_log(self.out.path / place, finding) for finding in result.findings)
        if reference and id(reference) not in self._summaries:
            self._summaries[id(reference)] = await asyncio.to_thread(summarize_reference, reference)
        interval = self.bench.inspection.interval(scenario.dag, scenario.logical_date)
        return result.model_copy(
            update={
                "findings": findings,
                "folder": place,
                "interval": interval,
                "clean": self._summaries.get(id(reference)),
            }
        )

    def report(self, order: int, result: ScenarioResult, replay: str | None = None) -> ScenarioResult:
        result = result.model_copy(update={"replay": replay})
        self.out.add(order, result)
        self.terminal.ended(result)
        return result

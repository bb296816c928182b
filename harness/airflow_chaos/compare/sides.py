"""Runs the two sides, one stack at a time, and then runs again whatever differed."""

import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from airflow_chaos.compare.comparing import compare_results
from airflow_chaos.errors import InputError
from airflow_chaos.explore.exploration import explore
from airflow_chaos.report.masking import Masker, mask_results
from airflow_chaos.report.terminal import Terminal
from airflow_chaos.results import Imports, Results, ScenarioResult
from airflow_chaos.runner.clean_summary import summarize_reference
from airflow_chaos.runner.command import open_out_folder, run_interruptibly
from airflow_chaos.runner.concurrency import all_of
from airflow_chaos.runner.options import Options
from airflow_chaos.runner.run import refusal_of, unrunnable, wanted_by
from airflow_chaos.runner.session import Session
from airflow_chaos.scenario.loading import LoadedScenario
from airflow_chaos.scenario.mistakes import Mistake
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.inspection import Inspection, Wanted
from airflow_chaos.stack.provision import provision

_NOT_BY_CHANCE = ("import", "interval")  # a second run could only say the same


@dataclass(frozen=True)
class Stored:
    folder: Path
    results: Results


@dataclass(frozen=True)
class Setup:
    name: str  # "from" or "to"
    project: Project
    options: Options
    scenarios: Sequence[LoadedScenario] = ()


class Live:
    """A side that is run now. Its second runs join its first in one results.json, as under `--repeat`."""

    def __init__(self, setup: Setup, out: Path, terminal: Terminal) -> None:
        self._name, self._project, self._terminal = setup.name, setup.project, terminal
        self._scenarios = setup.scenarios
        self._options = replace(setup.options, out=out / setup.name)
        self._programs = provision(setup.project, terminal.say)
        self._attempted: dict[str, tuple[Scenario, bool]] = {}
        self._out = open_out_folder("compare", self._project, self._programs, self._options, terminal)
        self._origin = self  # the side whose Airflow its runs begin on
        self.folder = self._out.path
        self.mistakes: dict[str, str] = {}  # by scenario: what it names that this side does not have

    @property
    def results(self) -> Results:
        return mask_results(self._out.so_far(interrupted=False))

    def migrate_from(self, origin: "Live") -> None:
        if origin._programs.version > self._programs.version:
            raise InputError("--migrate only upgrades, and --from is the newer Airflow. Swap the sides.")
        self._origin = origin
        notice = (
            f"The runs of the --to side began on Airflow {origin._programs.airflow_version}, "
            f"and were migrated to {self._programs.airflow_version}."
        )
        self._out.update(notices=(*self._out.results.notices, notice))

    def _replay(self, scenario: Path) -> str:
        if self._origin is self:
            return self._options.replay(scenario)
        words = ["airflow-chaos", "compare", "--migrate", str(scenario)]
        for side in (self._origin, self):
            words += [f"--{side._name}", side._programs.airflow_version] if side._options.airflow else []
            words += [f"--{side._name}-config", str(side._options.config)] if side._options.config else []
        return shlex.join(words)

    def on_a_stack(self, dates: dict[str, datetime], work: Callable[[Session], Awaitable[None]]) -> None:
        async def in_session() -> None:
            project, programs = self._origin._project, self._origin._programs
            async with Session.open(project, programs, self._options, self._out, self._terminal) as session:
                session.default_dates, session.attempted = dates, self._attempted
                if self._origin is not self:
                    session.migrates_to = self._project, self._programs
                await work(session)

        self._terminal.say(f"The --{self._name} side")
        interrupted = True
        try:
            run_interruptibly(in_session())
            interrupted = False
        finally:
            self._out.finish(interrupted)

    async def _inspect(self, session: Session) -> Inspection:
        inspection = await session.stack.inspect(wanted_by(self._scenarios, everything=True))
        mask = Masker(self._out.secrets).mask
        errors = {file: mask(error) for file, error in inspection.import_errors.items()}
        self._out.update(imports=Imports(dags={dag.id: dag.file for dag in inspection.dags.values()}, errors=errors))
        return inspection

    async def run_files(self, session: Session, strict: bool) -> None:
        """With `strict`, the other side has the same DAGs, so a misspelt task need not wait for it."""
        scenarios = self._scenarios
        inspection = await self._inspect(session)
        refusals = {loaded.scenario.name: refusal_of(loaded, session.stack, inspection) for loaded in scenarios}
        for loaded in scenarios:
            refusal, imported = refusals[loaded.scenario.name], loaded.scenario.dag in inspection.dags
            if isinstance(refusal, InputError) and (imported or not inspection.import_errors):
                self.mistakes[loaded.scenario.name] = str(refusal)
                if strict and imported:
                    raise refusal
        await session.serve(inspection, {it.scenario.dag for it in scenarios if not refusals[it.scenario.name]})
        session.terminal.expect(len(scenarios))

        async def run(loaded: LoadedScenario) -> None:
            replay = self._replay(loaded.path)
            if refusal := refusals[loaded.scenario.name]:
                session.report(session.next_place(), unrunnable(session, loaded.scenario, refusal), replay)
            else:
                await session.run(loaded.scenario, replay)

        await all_of(map(run, scenarios))

    async def explore(self, session: Session, dag_ids: Sequence[str]) -> None:
        """Every DAG if none is named."""
        self._out.update(command="compare --explore")
        inspection = await self._inspect(session)
        for dag in dag_ids:
            if dag not in inspection.dags:
                reasons = (str(Mistake("There is no DAG", dag, sorted(inspection.dags))),)
                self._out.add(
                    session.next_place(), ScenarioResult(name=dag, dag=dag, verdict="inconclusive", reasons=reasons)
                )
                if not inspection.import_errors:
                    self.mistakes[dag] = reasons[0]
        if (present := [dag for dag in dag_ids if dag in inspection.dags]) or not dag_ids:
            await explore(session, present or None)
        for run in self.results.scenarios:
            if run.name in inspection.dags and run.verdict == "inconclusive" and not run.folder:
                reference = await session.clean_runs.reference(Scenario(name=run.name, dag=run.dag))
                self._out.amend(run.name, clean=summarize_reference(reference))

    async def run_again(self, session: Session, names: set[str]) -> None:
        again = {name: attempt for name, attempt in self._attempted.items() if name in names}
        replays = {result.name: result.replay for result in self.results.scenarios}
        dates: dict[str, list[datetime]] = {}
        for scenario, _ in again.values():
            dates.setdefault(scenario.dag, []).extend(filter(None, (scenario.logical_date, *scenario.earlier_dates)))
        session.terminal.say(f"Running {len(again)} again, to confirm")
        if not session.is_serving:
            await session.serve(await session.stack.inspect(Wanted.of(dates)), dates)
        session.terminal.expect(len(again))

        async def run(scenario: Scenario, explored: bool) -> None:
            place = len(replays) + session.next_place()
            session.report(place, await session.attempt(scenario, explored), replays.get(scenario.name))

        await all_of(run(*attempt) for attempt in again.values())

    def differing(self, before: Results, after: Results) -> set[str]:
        """The scenarios that this side could run again."""
        outcome = compare_results(before, after)
        names = {change.scenario for change in outcome.changes if change.aspect not in _NOT_BY_CHANCE}
        return names & self._attempted.keys()

    def inconclusive(self) -> set[str]:
        """For no reason that is sure to recur."""
        return {
            run.name
            for run in self.results.scenarios
            if run.verdict == "inconclusive" and run.clean and run.clean.state == "success"
        } & self._attempted.keys()


Work = Callable[[Live, Session], Awaitable[None]]


def run_sides(before: Live | Stored, after: Live | Stored, work: Work) -> None:
    """The side that goes first chooses each DAG's default logical date for both."""
    first, second = (after, before) if isinstance(after, Stored) else (before, after)
    dates = _dates_in(first.results)

    async def lead(side: Live, session: Session) -> None:
        await work(side, session)
        if names := side.inconclusive():
            await side.run_again(session, names)
        if session.is_serving:
            inspection = session.bench.inspection
            dates.update({dag: inspection.interval(dag, None).logical_date for dag in inspection.dags})

    async def follow(side: Live, session: Session) -> None:
        await work(side, session)
        if names := side.differing(before.results, after.results) | side.inconclusive():
            await side.run_again(session, names)

    if isinstance(first, Live):
        first.on_a_stack({}, lambda session: lead(first, session))
    if not isinstance(second, Live):
        return
    second.on_a_stack(dates, lambda session: follow(second, session))
    if not isinstance(first, Live):
        return
    if mistakes := [first.mistakes[name] for name in first.mistakes if name in second.mistakes]:
        raise InputError("\n".join(mistakes))
    if names := first.differing(before.results, after.results):
        first.on_a_stack(dates, lambda session: first.run_again(session, names))


def _dates_in(results: Results) -> dict[str, datetime]:
    """Each DAG's latest, which is the default if any scenario left the date out."""
    runs = sorted((run.interval.logical_date, run.dag) for run in results.scenarios if run.interval)
    return {dag: date for date, dag in runs}

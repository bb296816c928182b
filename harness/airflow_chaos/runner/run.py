"""`run`: scenario files, on one stack."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime

from airflow_chaos.errors import ChaosError, InputError, StackError
from airflow_chaos.faults.base import disruption_for
from airflow_chaos.faults.network import KINDS as NETWORK_KINDS
from airflow_chaos.report.masking import Masker
from airflow_chaos.results import ScenarioResult
from airflow_chaos.runner.concurrency import all_of
from airflow_chaos.runner.session import Session
from airflow_chaos.scenario.loading import LoadedScenario
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.needs import dates_of, unmet_needs
from airflow_chaos.scenario.references import check_references
from airflow_chaos.stack import builtin_proxy
from airflow_chaos.stack.base import Stack
from airflow_chaos.stack.inspection import Inspection, Wanted


async def run_scenarios(session: Session, scenarios: Sequence[LoadedScenario], repeat: int = 1) -> None:
    inspection = await inspect_for(session.stack, scenarios)
    await session.serve(inspection, {loaded.scenario.dag for loaded in scenarios})
    session.terminal.expect(len(scenarios) * repeat)

    # One after the other: side by side, repeats could not all have the same stored date, which the jitter hashes.
    async def repeatedly(loaded: LoadedScenario, place: int) -> None:
        for _ in range(repeat):
            session.report(place, await session.attempt(loaded.scenario), session.options.replay(loaded.path))

    await all_of(repeatedly(loaded, session.next_place()) for loaded in scenarios)


async def inspect_for(stack: Stack, scenarios: Sequence[LoadedScenario]) -> Inspection:
    """Refuses scenarios that this stack and these DAGs cannot carry out."""
    if mistakes := _mistakes(scenarios, lambda loaded: _check_faults(stack, loaded)):
        raise InputError("\n".join(mistakes))
    inspection = await stack.inspect(wanted_by(scenarios))
    if mistakes := _mistakes(scenarios, lambda loaded: check_references(loaded, inspection.dags)):
        unknown = any(loaded.scenario.dag not in inspection.dags for loaded in scenarios)
        raise InputError("\n".join(mistakes + (describe_import_errors(inspection) if unknown else [])))
    return inspection


def _mistakes(scenarios: Sequence[LoadedScenario], check: Callable[[LoadedScenario], None]) -> list[str]:
    mistakes = []
    for loaded in scenarios:
        try:
            check(loaded)
        except InputError as mistake:
            mistakes.append(str(mistake))
    return mistakes


def wanted_by(scenarios: Sequence[LoadedScenario], everything: bool = False) -> Wanted:
    dates: dict[str, list[datetime]] = defaultdict(list)
    for loaded in scenarios:
        dates[loaded.scenario.dag] += [date for _, date in dates_of(loaded.scenario)]
    return Wanted.of(dates, everything)


def refusal_of(loaded: LoadedScenario, stack: Stack, inspection: Inspection) -> ChaosError | None:
    """Why this one scenario cannot be carried out, for callers that go on with the others."""
    try:
        loaded.refuse(unmet_needs(loaded.scenario, stack.project))
        _check_faults(stack, loaded)
        check_references(loaded, inspection.dags)
    except ChaosError as error:
        if loaded.scenario.dag in inspection.dags:
            return error
        return InputError("\n".join([str(error), *describe_import_errors(inspection)]))
    return None


def unrunnable(session: Session, scenario: Scenario, refusal: ChaosError) -> ScenarioResult:
    reason = Masker(session.out.secrets).mask(str(refusal))
    return ScenarioResult(name=scenario.name, dag=scenario.dag, verdict="inconclusive", reasons=(reason,))


def describe_import_errors(inspection: Inspection) -> list[str]:
    return [f"There is an import error in {file}:\n{error}" for file, error in inspection.import_errors.items()]


def _check_faults(stack: Stack, loaded: LoadedScenario) -> None:
    loaded.refuse(stack.refusals(loaded.scenario))
    lacks_toxiproxy = stack.own and not stack.own.programs.toxiproxy
    for index, fault in enumerate(loaded.scenario.faults):
        if disruption_for(fault, stack.project.services) is None:
            raise loaded.error(("faults", index, fault.kind), f"this deployment cannot {fault.kind}", fault.target)
        if lacks_toxiproxy and fault.kind in NETWORK_KINDS and fault.kind not in builtin_proxy.KINDS:
            raise StackError(
                f"{loaded.path} needs Toxiproxy for `{fault.kind}`; the built-in cuts are drop, reset and hang. "
                "Put toxiproxy-server on PATH, and set `proxy: auto` in chaos.yaml."
            )

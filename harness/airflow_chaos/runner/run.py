"""`run`: scenario files, on one stack."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from airflow_chaos.errors import InputError, StackError
from airflow_chaos.faults.base import disruption_for
from airflow_chaos.faults.network import KINDS as NETWORK_KINDS
from airflow_chaos.runner.concurrency import all_of
from airflow_chaos.runner.session import Session
from airflow_chaos.scenario.loading import LoadedScenario
from airflow_chaos.scenario.needs import dates_of
from airflow_chaos.scenario.references import check_references
from airflow_chaos.stack import builtin_proxy
from airflow_chaos.stack.inspection import Inspection, Wanted
from airflow_chaos.stack.native import NativeStack


async def run_scenarios(session: Session, scenarios: Sequence[LoadedScenario]) -> None:
    inspection = await inspect_for(session.stack, scenarios)
    await session.serve(inspection, {loaded.scenario.dag for loaded in scenarios})
    session.terminal.expect(len(scenarios))
    await all_of(session.run(loaded.scenario, session.options.replay(loaded.path)) for loaded in scenarios)


async def inspect_for(stack: NativeStack, scenarios: Sequence[LoadedScenario]) -> Inspection:
    """Refuses scenarios that this stack and these DAGs cannot carry out."""
    dates: dict[str, list[datetime]] = defaultdict(list)
    for loaded in scenarios:
        _check_faults(stack, loaded)
        dates[loaded.scenario.dag] += [date for _, date in dates_of(loaded.scenario)]
    inspection = await stack.inspect(Wanted.of(dates))
    mistakes = []
    for loaded in scenarios:
        try:
            check_references(loaded, inspection.dags)
        except InputError as mistake:
            mistakes.append(str(mistake))
    if mistakes:
        unknown = [dag for dag in dates if dag not in inspection.dags]
        raise InputError("\n".join(mistakes + (describe_import_errors(inspection) if unknown else [])))
    return inspection


def describe_import_errors(inspection: Inspection) -> list[str]:
    return [f"There is an import error in {file}:\n{error}" for file, error in inspection.import_errors.items()]


def _check_faults(stack: NativeStack, loaded: LoadedScenario) -> None:
    for index, fault in enumerate(loaded.scenario.faults):
        if disruption_for(fault, stack.project.services) is None:
            raise loaded.error(("faults", index, fault.kind), f"this deployment cannot {fault.kind}", fault.target)
        if not stack.programs.toxiproxy and fault.kind in NETWORK_KINDS and fault.kind not in builtin_proxy.KINDS:
            raise StackError(
                f"{loaded.path} needs Toxiproxy for `{fault.kind}`; the built-in cuts are drop, reset and hang. "
                "Put toxiproxy-server on PATH, and set `proxy: auto` in chaos.yaml."
            )

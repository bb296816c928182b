"""Reads a DAG's clean run: either it has cuts to try, or there is a reason why not."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from airflow_chaos.checks.doubts import describe_failed_clean_run, describe_refusal
from airflow_chaos.explore.cuts import Cut, find_cuts
from airflow_chaos.explore.footprints import footprints
from airflow_chaos.history import Refused, RunCreated
from airflow_chaos.results import Verdict
from airflow_chaos.runner.reference import Reference
from airflow_chaos.runner.session import Session
from airflow_chaos.scenario.model import Expect, Scenario
from airflow_chaos.scenario.vocabulary import EXPLORED


@dataclass(frozen=True)
class Survey:
    clean: Scenario  # each cut's scenario is this one with a fault
    cuts: list[Cut] = field(default_factory=list)
    found: int = 0  # with those that cannot be relied on to land
    triggered: frozenset[str] = frozenset()  # DAGs whose tasks are among the cuts
    leaves_files: bool = False
    verdict: Verdict | None = None  # on the whole DAG, if it has no cuts
    reasons: tuple[str, ...] = ()

    def scenario(self, cut: Cut) -> Scenario:
        fault = cut.fault
        return self.clean.model_copy(update={"name": f"{self.clean.dag}: {fault.describe()}", "faults": (fault,)})


async def survey(session: Session, dag: str, date: datetime | None, conf: dict[str, Any]) -> Survey:
    """On the first of the DAG's dates that gives it work to do, since seed rows are seldom about yesterday."""
    inspection = session.bench.inspection
    tried = []
    # The default date stays unwritten, since seed rows and start dates may move with today's.
    others = [interval.logical_date for key, interval in inspection.intervals[dag].items() if key != "default"]
    for day in [date] if date else [None, *others]:
        clean = Scenario(name=dag, dag=dag, logical_date=day, conf=conf, expect=Expect(run="any"), tags=(EXPLORED,))
        reference = await session.clean_runs.reference(clean)
        tried.append((clean, reference))
        if reference.clean.state != "success" or reference.leaves_output:
            break
    usable = (pair for pair in tried if pair[1].clean.state == "success" and pair[1].leaves_output)
    clean, reference = next(usable, tried[0])
    if reasons := _unfit(reference):
        return Survey(clean, verdict="inconclusive", reasons=reasons)
    prints = footprints(reference.events)
    if not reference.leaves_output:
        refused = {event.address: event for event in reference.events if isinstance(event, Refused)}
        if refused:
            return Survey(clean, verdict="inconclusive", reasons=tuple(map(describe_refusal, refused.values())))
        days = (inspection.interval(dag, it.logical_date).logical_date for it, _ in tried)
        dates = " or ".join(f"{day:%Y-%m-%d %H:%M}".removesuffix(" 00:00") for day in days)
        if not any(footprint.writes for footprint in prints.values()):
            return Survey(clean, verdict="skipped", reasons=(_writes_nothing(reference, dates),))
        warn(
            session,
            f"{dag} adds no rows to any table on {dates}, so its cuts prove little. "
            "Add source rows to `warehouse.setup`, or choose another date with --date.",
        )
    family, services = inspection.family(dag), sorted(session.stack.project.services)
    found = find_cuts(dag, family, prints, services)
    # Tasks that race, say to insert one row, reach a point in one run and not in the next. A cut there may not land.
    steady = set(find_cuts(dag, family, footprints(reference.twin_events), services))
    runs = (event for event in reference.events if isinstance(event, RunCreated))
    triggered = frozenset(run.dag for run in runs if run.role == "triggered")
    leaves_files = bool(reference.files and reference.files.groups)
    return Survey(clean, [cut for cut in found if cut in steady], len(found), triggered, leaves_files)


def warn(session: Session, notice: str) -> None:
    session.terminal.notice(notice)
    session.out.update(notices=(*session.out.results.notices, notice))


def _unfit(reference: Reference) -> tuple[str, ...]:
    """A doubt about one table or file is left to each cut, which can still show a defect in the others."""
    clean = reference.clean
    if clean.state == "failed":
        return describe_failed_clean_run(clean), *clean.doubts
    return tuple(doubt for doubt in clean.doubts if doubt not in reference.local_doubts)


def _writes_nothing(reference: Reference, dates: str) -> str:
    reason = f"Its clean run on {dates} wrote nothing to the warehouse, a service or `outputs`, so no cut was tried."
    if reference.serial_reason and " writes " in reference.serial_reason:
        return f"{reason} But {reference.serial_reason}: add that folder to `outputs` in chaos.yaml to test it."
    if reference.clean.contacts:
        return f"{reason} If it had no rows to work on, add some to `warehouse.setup`, or give --date."
    return f"{reason} If it writes files, add their folder to `outputs` in chaos.yaml."

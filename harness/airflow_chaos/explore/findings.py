"""Confirms each defect by running its best example alone, and saves that as a scenario file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_chaos.explore.baseline import Defect, defects_in, excuse_known
from airflow_chaos.explore.cuts import Cut
from airflow_chaos.results import ScenarioResult
from airflow_chaos.runner.session import Session
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.writing import to_yaml
from airflow_chaos.wording import names

FOLDER = "findings"


@dataclass(frozen=True)
class Suspicion:
    """A cut that showed a defect while others ran beside it."""

    cut: Cut
    scenario: Scenario
    result: ScenarioResult
    place: int
    again: str  # the command that tries this cut once more


async def confirm(session: Session, suspicions: Sequence[Suspicion], known: frozenset[Defect]) -> None:
    """Reports one DAG's failed cuts. One that shows only confirmed defects needs no run of its own."""
    ranked = sorted(suspicions, key=lambda it: (it.result.run_state != "success", it.cut.rank, it.place))
    replays: dict[Defect, str] = {}
    # A report tells each defect by the first scenario that shows it, so the best examples take the first places.
    for place, suspicion in zip(sorted(it.place for it in suspicions), ranked, strict=True):
        result = suspicion.result
        if not defects_in(result) <= replays.keys():
            alone = await session.attempt(suspicion.scenario, explored=True, alone=True)
            recurred = defects_in(alone) & defects_in(result)
            if new := recurred - replays.keys():
                replays |= dict.fromkeys(new, session.options.replay(_save(session, suspicion.scenario, new)))
            result = _only(alone if recurred else result, set(replays), defects_in(result))
        # Those that the baseline lacks come first, since they are what makes the command fail.
        shown = sorted(defects_in(result), key=lambda defect: (defect in known, repr(defect)))
        session.report(place, excuse_known(result, known), replays[shown[0]] if shown else suspicion.again)


def _only(result: ScenarioResult, confirmed: set[Defect], suspected: set[Defect]) -> ScenarioResult:
    """What was seen only once is no finding, and no pass either."""
    unsteady = (defects_in(result) | suspected) - confirmed
    if not unsteady:
        return result
    findings = tuple(finding for finding in result.findings if Defect.of(result.dag, finding) in confirmed)
    seen = sorted({f"{defect.code} in {defect.subject or defect.task}".removesuffix(" in ") for defect in unsteady})
    reason = (
        f"This cut was run twice, once of them alone, and showed {names(seen)} only once. Something in the DAG "
        "depends on timing, chance or other runs. Try it again with --repeat, and compare the histories."
    )
    verdict = "fail" if findings else "inconclusive"
    return result.model_copy(update={"verdict": verdict, "findings": findings, "reasons": (*result.reasons, reason)})


def _save(session: Session, scenario: Scenario, defects: set[Defect]) -> Path:
    faults = tuple(
        fault.model_copy(update={"at": fault.at and fault.at.model_copy(update={"or_nearest": True})})
        for fault in scenario.faults
    )
    codes = sorted({defect.code for defect in defects})
    path = session.out.path / FOLDER / f"{session.out.unique(f'{scenario.dag} {codes[0]}')}.yaml"
    path.parent.mkdir(exist_ok=True)
    heading = f"# Found by `airflow-chaos explore`: {', '.join(codes)}. It passes once the DAG is repaired.\n"
    path.write_text(heading + to_yaml(scenario.model_copy(update={"faults": faults})), encoding="utf-8")
    return path

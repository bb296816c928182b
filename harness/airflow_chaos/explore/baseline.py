"""Defects, and those that an earlier exploration already knew."""

from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from airflow_chaos.report.files import read_results
from airflow_chaos.results import Finding, ScenarioResult
from airflow_chaos.wording import task_of


class Defect(NamedTuple):
    """What findings share if one repair removes them all."""

    dag: str
    code: str
    task: str
    subject: str | None

    @classmethod
    def of(cls, dag: str, finding: Finding) -> "Defect":
        return cls(dag, finding.code, task_of(finding.task or ""), finding.subject)


def defects_in(result: ScenarioResult) -> set[Defect]:
    return {Defect.of(result.dag, finding) for finding in result.findings}


def load_baseline(path: Path) -> frozenset[Defect]:
    return frozenset(defect for result in read_results(path).scenarios for defect in defects_in(result))


def excuse_known(result: ScenarioResult, known: Set[Defect]) -> ScenarioResult:
    """As with `known_failure`, a doubt still stands in the way of `caught`."""
    defects = defects_in(result)
    if result.verdict != "fail" or not defects <= known:
        return result
    codes = tuple(sorted({defect.code for defect in defects}))
    return result.model_copy(update={"verdict": "inconclusive" if result.reasons else "caught", "known_failure": codes})

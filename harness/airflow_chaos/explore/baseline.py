"""Defects, and those that an earlier exploration already knew."""

from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from airflow_chaos.errors import InputError
from airflow_chaos.results import Finding, Results, ScenarioResult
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
    file = path / "results.json" if path.is_dir() else path
    try:
        results = Results.model_validate_json(file.read_bytes())
    except (OSError, ValidationError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it does not hold results"
        raise InputError(
            f"The baseline {file} cannot be read: {cause}. Give --baseline the results.json of an earlier `explore`."
        ) from None
    return frozenset(defect for result in results.scenarios for defect in defects_in(result))


def excuse_known(result: ScenarioResult, known: Set[Defect]) -> ScenarioResult:
    """As with `known_failure`, a doubt still stands in the way of `caught`."""
    defects = defects_in(result)
    if result.verdict != "fail" or not defects <= known:
        return result
    codes = tuple(sorted({defect.code for defect in defects}))
    return result.model_copy(update={"verdict": "inconclusive" if result.reasons else "caught", "known_failure": codes})

"""Judges stored histories again, with today's checks."""

from pathlib import Path

from pydantic import ValidationError

from airflow_chaos.checks.verdict import judge
from airflow_chaos.explore.baseline import defects_in, excuse_known
from airflow_chaos.history import History, Started
from airflow_chaos.report.logs import with_log
from airflow_chaos.results import Results, ScenarioResult

_NOT_IN_A_HISTORY = ("name", "replay", "folder", "interval", "clean")


def recheck_results(results: Results, folder: Path) -> Results:
    return results.model_copy(update={"scenarios": tuple(_recheck(stored, folder) for stored in results.scenarios)})


def _recheck(stored: ScenarioResult, folder: Path) -> ScenarioResult:
    if stored.folder is None:  # it never ran
        return stored
    path = folder / stored.folder / "history.jsonl"
    try:
        history = History.load(path)
    except OSError as error:
        return _unchecked(stored, f"{path} cannot be read: {error.strerror}. Keep the whole output folder.")
    except ValidationError as error:
        return _unchecked(stored, f"{path} is damaged, or needs your `extensions`: {error.errors()[0]['msg']}")
    if not isinstance(next(iter(history), None), Started):
        return _unchecked(stored, f"{path} has lost its beginning. Run the scenario again.")
    result = judge(history)
    if lacking := [name for name in stored.extra_checks if name not in result.extra_checks]:
        remedy = "Name the file that defines it under `extensions` in chaos.yaml."
        return _unchecked(stored, f"your check `{lacking[0]}` is not loaded. {remedy}")
    if history.start.explored and stored.known_failure:  # by `explore --baseline`
        result = excuse_known(result, frozenset(defects_in(stored)))
    findings = tuple(with_log(folder / stored.folder, finding) for finding in result.findings)
    return result.model_copy(update={"findings": findings} | {key: getattr(stored, key) for key in _NOT_IN_A_HISTORY})


def _unchecked(stored: ScenarioResult, cause: str) -> ScenarioResult:
    """A failure stands, but a pass that cannot be shown again does not."""
    verdict = "fail" if stored.verdict == "fail" else "inconclusive"
    reasons = (*stored.reasons, f"It could not be judged again: {cause}")
    return stored.model_copy(update={"verdict": verdict, "reasons": reasons})

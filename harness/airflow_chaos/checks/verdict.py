"""Derives the verdict once, from the evidence."""

from collections.abc import Callable, Sequence

from airflow_chaos.checks import doubts, sampled, summary
from airflow_chaos.checks.advice import advise
from airflow_chaos.checks.callbacks import check_callbacks
from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.executions import check_executions
from airflow_chaos.checks.expectations import check_expectations
from airflow_chaos.checks.files import check_files, check_partial_files
from airflow_chaos.checks.finding import Check
from airflow_chaos.checks.lost_tries import check_listed_tries
from airflow_chaos.checks.partitions import check_partitions
from airflow_chaos.checks.poisoned_retry import check_poisoned_retries
from airflow_chaos.checks.retry_wait import check_retry_waits
from airflow_chaos.checks.rows import check_rows
from airflow_chaos.checks.side_effects import check_side_effects
from airflow_chaos.checks.stuck import check_progress
from airflow_chaos.checks.transitions import check_transitions
from airflow_chaos.checks.trigger_rules import check_trigger_rules
from airflow_chaos.checks.try_count import check_try_counts
from airflow_chaos.checks.xcom import check_xcom
from airflow_chaos.history import History, Settled
from airflow_chaos.results import Finding, ScenarioResult, Verdict
from airflow_chaos.scenario import vocabulary
from airflow_chaos.wording import names

__all__ = ["Check", "check", "judge"]

_AGAINST_CLEAN_RUN: tuple[Check, ...] = (
    check_rows,
    check_files,
    check_partial_files,
    check_side_effects,
    check_partitions,
)
_INVARIANTS: tuple[Check, ...] = (
    check_poisoned_retries,
    check_progress,
    check_transitions,
    check_trigger_rules,
    check_executions,
    check_listed_tries,
    check_try_counts,
    check_retry_waits,
    check_callbacks,
    check_xcom,
)


_registered: dict[tuple[str, tuple[str, ...]], Check] = {}  # keyed, since a file may be imported twice


def check(*codes: str) -> Callable[[Check], Check]:
    """Makes a user's check judge every scenario. `known_failure` may then name the codes of its findings."""
    if not all(isinstance(code, str) for code in codes):
        raise TypeError('`check` takes the codes of the findings, as in @check("slow-load")')

    def register(function: Check) -> Check:
        vocabulary.CODES.extend(code for code in codes if code not in vocabulary.CODES)
        _registered[_name(function), codes] = function
        return function

    return register


def _name(function: Check) -> str:
    return str(getattr(function, "__name__", repr(function)))


def judge(history: History, extra_checks: Sequence[Check] = ()) -> ScenarioResult:
    extra_checks = [*_registered.values(), *extra_checks]
    digest = Digest.of(history)
    start, scenario = digest.start, digest.start.scenario
    findings: list[Finding] = []
    reasons = doubts.spoilers(digest)
    spoiled = bool(reasons)
    if not spoiled:
        findings, reasons = _examine(digest, extra_checks)
    advice = () if spoiled else advise(digest)
    if start.sampled and not spoiled:
        findings, unproven = sampled.sift(digest, findings)
        reasons += sampled.doubts(digest, unproven)
        advice = tuple(sampled.advise(digest, advice, unproven))
    verdict, mismatch = _decide({finding.code for finding in findings}, set(scenario.known_failure), bool(reasons))
    settled = digest.first(Settled) or max(digest, key=lambda event: event.t)
    return ScenarioResult(
        name=scenario.name,
        dag=scenario.dag,
        verdict=verdict,
        run_state=digest.state_of_run(digest.settled),
        wall_s=round(max(0, settled.wall - start.wall), 3),
        scenario_s=round(settled.t, 3),
        recovery_s=summary.recovery_seconds(digest),
        tasks=summary.task_results(digest),
        findings=tuple(findings),
        reasons=tuple(dict.fromkeys([*mismatch, *reasons])),
        advice=advice,
        faults=summary.fault_results(digest),
        expect=scenario.expect,
        known_failure=scenario.known_failure,
        ignored_columns=summary.ignored_columns(digest),
        timeline=summary.timeline(digest, settled),
        extra_checks=tuple(map(_name, extra_checks)),
    )


def _examine(digest: Digest, extra_checks: Sequence[Check]) -> tuple[list[Finding], list[str]]:
    """The definite findings, and the reasons why there may be more."""
    failed_clean = list(doubts.failed_clean_run(digest))
    unfit_reference = [*failed_clean, *doubts.doubtful_clean_run(digest)]
    # `expect` describes a run in which every fault struck and nothing else went wrong.
    not_as_written = [*failed_clean, *doubts.refusals(digest), *doubts.idle_faults(digest)]
    reasons = [*unfit_reference, *not_as_written, *doubts.missing_evidence(digest)]
    checks = [
        *(() if unfit_reference else _AGAINST_CLEAN_RUN),
        *_INVARIANTS,
        *(() if not_as_written else (check_expectations,)),
        *extra_checks,
    ]
    findings = []
    for each in checks:
        try:
            for finding in each(digest):
                findings.append(Finding.model_validate(finding))
        except Exception as error:
            reasons.append(
                f"The check `{_name(each)}` raised `{type(error).__name__}: {error}`, so its rule was not verified. "
                "Repair the check, or report this with the scenario's history if it is a built-in one."
            )
    return findings, reasons


def _decide(codes: set[str], known: set[str], in_doubt: bool) -> tuple[Verdict, list[str]]:
    """The verdict, and how the findings depart from `known_failure`."""
    mismatch = []
    if known and codes - known:
        mismatch.append(f"`known_failure` does not list {names(sorted(codes - known))}, which occurred.")
    if known - codes and not in_doubt:
        mismatch.append(
            f"The known failure {names(sorted(known - codes))} did not occur. "
            "If the DAG has been repaired, take it out of `known_failure`."
        )
    if codes - known or mismatch:
        return "fail", mismatch
    return "inconclusive" if in_doubt else "caught" if known else "pass", []

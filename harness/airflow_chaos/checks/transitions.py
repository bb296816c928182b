"""`unexpected-state`, from Airflow's records: transitions are legal, and no finished task reruns unless cleared."""

from collections.abc import Iterator

from airflow_chaos.checks import repairs
from airflow_chaos.checks.digest import FINISHED, Digest, Instance, Step
from airflow_chaos.checks.finding import about, once_per_task
from airflow_chaos.history import History, Try
from airflow_chaos.results import Finding

_OUTCOMES = {"success", "failed", "up_for_retry"}
_NEXT = {
    "none": {"scheduled", "upstream_failed", "success", "failed", "deferred"},
    "scheduled": {"queued", "failed", "up_for_retry", "none"},
    "queued": {"running", "scheduled", "failed", "up_for_retry", "up_for_reschedule", "none"},
    "running": _OUTCOMES | {"up_for_reschedule", "deferred", "awaiting_input", "none"},
    "restarting": _OUTCOMES | {"scheduled", "none"},
    "up_for_retry": {"scheduled", "deferred", "upstream_failed"},
    "up_for_reschedule": {"scheduled", "failed", "upstream_failed"},
    "deferred": _OUTCOMES | {"scheduled", "awaiting_input"},
    "awaiting_input": _OUTCOMES | {"scheduled"},
    "removed": {"none"},
}
# A branch or dagrun_timeout skips a task in any state, and a mapped task that shrinks removes one.
_FROM_ANYWHERE = {"skipped", "removed"}


def unexpected(of: Try | None, message: str) -> Finding:
    return about(of, "unexpected-state", message, repair=repairs.AIRFLOW)


def check_transitions(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    return once_per_task(found for instance in digest.instances for found in _illegal(instance, digest.start.sampled))


def _illegal(instance: Instance, sampled: bool) -> Iterator[Finding]:
    for before, step in zip([None, *instance.steps], instance.steps, strict=False):
        of = step.event.of
        if sampled and not (
            before and before.state in FINISHED and before.event.observed and step.state not in FINISHED
        ):
            continue  # anything may have come between two polls, but nothing leads on from a finished task
        if not _is_legal(before, step):
            again = step.previous in FINISHED and step.state not in FINISHED
            why = "though nobody cleared it" if again else "which is not a legal transition"
            yield unexpected(of, f"`{of.label}` went from {step.previous} to {step.state} at try {of.number}, {why}.")
        elif before and (before.state, step.state) == ("up_for_retry", "scheduled") and of.number != before.number + 1:
            yield unexpected(of, f"Try {before.number} of `{of.label}` failed, and its retry is numbered {of.number}.")


def _is_legal(before: Step | None, step: Step) -> bool:
    if step.cleared or step.state in _FROM_ANYWHERE or step.state == step.previous == "none":
        return True
    # A task that was skipped while it ran may still report its own end.
    if before and (before.previous, before.state) == ("running", "skipped"):
        return step.state in _OUTCOMES
    return step.state in _NEXT.get(step.previous, ())

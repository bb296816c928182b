"""`try-count`: a finally failed task has used `retries` + 1 tries since its last clear."""

from collections.abc import Iterator

from airflow_chaos.checks import repairs
from airflow_chaos.checks.digest import FINISHED, Digest, Instance, Step
from airflow_chaos.checks.finding import about, once_per_task
from airflow_chaos.checks.touch import reports_failed_run, stopped_by_fail_fast
from airflow_chaos.history import History
from airflow_chaos.results import Finding
from airflow_chaos.wording import count, quote, tries


def check_try_counts(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    return once_per_task(
        about(step.event.of, "try-count", message, repair=repairs.AIRFLOW)
        for instance in digest.instances
        if instance.spec
        for step, message in _miscounts(digest, instance, instance.spec.retries)
    )


def _miscounts(digest: Digest, instance: Instance, retries: int) -> Iterator[tuple[Step, str]]:
    # The tries spent before the last clear. Versions differ on whether clearing an unfinished task renews its
    # retries, so this is a range. A reset with no clear spends a try and renews nothing.
    least = most = 0
    label = instance.of.label
    for step in instance.steps:
        was_finished = step.state == "none" and step.previous in FINISHED
        if was_finished or step.cleared:
            before_next = step.following.number - 1 if step.following else step.number
            most = max(step.number, before_next)
            least = min(step.number, max(before_next, 0)) if was_finished else least
        elif step.state == "up_for_retry" and step.number > most + retries and step.previous != "restarting":
            used = _since(step.number - most, most)
            yield step, f"`{label}` has retries={retries}, but Airflow gave it another try after {used}."
        elif step.state == "failed" and 0 < step.number <= least + retries and not _ends_early(digest, instance, step):
            unused = count(least + retries + 1 - step.number, "retry", "retries")
            error = instance.attempts[step.number].error
            why = f" The last try ended with {quote(error, 160)}." if error else ""
            yield (
                step,
                f"Airflow failed `{label}` after {_since(step.number - least, least)}, with {unused} unused.{why}",
            )


def _since(used: int, spent_before: int) -> str:
    return tries(used) + (" since it was cleared" if spent_before else "")


def _ends_early(digest: Digest, instance: Instance, step: Step) -> bool:
    attempt = instance.attempts[step.number]
    # A trigger may fail its task outright, and then none of the task's code runs to say so.
    by_trigger = step.previous in ("deferred", "awaiting_input")
    forbidden = bool(attempt.ended and attempt.ended.forbids_retry)
    return by_trigger or forbidden or reports_failed_run(digest, attempt) or stopped_by_fail_fast(digest, attempt)

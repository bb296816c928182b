"""`retry-wait`: each wait follows `retry_delay`, backoff, jitter and caps, or a retry policy's delay.

A late retry is no finding: a busy machine causes it, and one that never comes is `stuck`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from airflow_chaos.checks import repairs
from airflow_chaos.checks.digest import Digest, Instance, Step
from airflow_chaos.checks.finding import about, once_per_task
from airflow_chaos.checks.retry_model import backs_off, wait_after
from airflow_chaos.history import History, RetryPlanned, Skipped
from airflow_chaos.results import Finding
from airflow_chaos.scenario.durations import format_duration
from airflow_chaos.wording import try_of

WAIT_TOLERANCE = 0.05  # seconds
_EARLY_TOLERANCE = 1


@dataclass(frozen=True)
class Retry:
    """One stay in up_for_retry."""

    step: Step
    plans: list[RetryPlanned]
    modelled: float | None  # None if the history does not describe the task
    basis: str

    @property
    def resumed(self) -> Step | None:
        """The step that ended the wait, unless a clear or a skip did."""
        following = self.step.following
        return following if following and following.state in ("scheduled", "deferred") else None

    @property
    def planned(self) -> RetryPlanned | None:
        return next((plan for plan in self.plans if not plan.measured), None)

    @property
    def measured(self) -> RetryPlanned | None:
        return next((plan for plan in self.plans if plan.measured), None)

    @property
    def wait(self) -> float | None:
        """What Airflow computed or, failing that, what was measured. It need not compute a wait of zero."""
        if self.plans:
            return round(self.plans[0].wait, 3)
        return 0.0 if self.modelled == 0 else None


def retries_of(digest: Digest, instance: Instance) -> Iterator[Retry]:
    dag, spec = digest.dag(instance.of.run), instance.spec
    for step in instance.steps:
        if step.state == "up_for_retry" and step.number:
            modelled = (
                wait_after(dag, instance.of.task, step.number, instance.run.stored_date) if dag and spec else None
            )
            basis = "its retry_delay, backoff and caps give" if spec and backs_off(spec) else "its retry_delay is"
            yield Retry(step, instance.attempts[step.number].plans, modelled, basis)


def check_retry_waits(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    skips = _Skips(digest)
    return once_per_task(
        about(retry.step.event.of, "retry-wait", message, repair=repairs.AIRFLOW)
        for instance in digest.instances
        for retry in retries_of(digest, instance)
        for message in (_early(digest, retry) if digest.start.sampled else _wrong_waits(retry, skips))
    )


def shortest_wait(digest: Digest, retry: Retry) -> float | None:
    """What is sure from the REST API alone. It shows neither a cap on backoff nor, from 3.3, a retry policy."""
    if retry.planned:
        return retry.planned.wait
    spec = digest.instance(retry.step.event.of).spec
    may_have_policy = not digest.start.airflow_version.startswith(("2.", "3.0.", "3.1.", "3.2."))
    # A wait that was not observed may have been a reset, after which there is none.
    is_fixed = spec and not (backs_off(spec) or spec.mapped or may_have_policy) and retry.step.event.observed
    return retry.modelled if is_fixed else None


def _early(digest: Digest, retry: Retry) -> Iterator[str]:
    floor, measured = shortest_wait(digest, retry), retry.measured
    if retry.resumed and measured and floor and measured.wait < floor - _EARLY_TOLERANCE:
        waited = format_duration(round(max(measured.wait, 0), 1))
        yield f"After {try_of(measured.of)} the wait was to be {format_duration(floor)}, but it ended after {waited}."


class _Skips:
    def __init__(self, digest: Digest) -> None:
        placed = digest.placed(Skipped)
        self._positions = [position for position, _ in placed]
        self._walls = [skip.wall for _, skip in placed]
        self._totals = [0, *accumulate(skip.seconds for _, skip in placed)]

    def between(self, failed: Step, since: float, resumed: Step) -> float:
        """Transitions are read with some lag, so a skip counts if its position or its time lies between."""
        first = min(bisect_left(self._positions, failed.position), bisect_right(self._walls, since))
        last = max(bisect_left(self._positions, resumed.position), bisect_left(self._walls, resumed.event.wall))
        return self._totals[last] - self._totals[first]


def _wrong_waits(retry: Retry, skips: _Skips) -> Iterator[str]:
    for plan in retry.plans:
        by_policy = plan.policy_wait is not None
        due = plan.policy_wait if by_policy else retry.modelled
        if due is not None and abs(plan.wait - due) > WAIT_TOLERANCE:
            basis = "its retry policy asked for" if by_policy else retry.basis
            yield f"{_opening(plan)}, but {basis} {format_duration(due)}."
    if retry.plans and (resumed := retry.resumed):
        plan = retry.plans[0]
        since = plan.since or retry.step.event.wall
        waited = resumed.event.wall - since + skips.between(retry.step, since, resumed)
        if waited < plan.wait - _EARLY_TOLERANCE:
            yield f"{_opening(plan)}, but scheduled the retry after {format_duration(max(waited, 0))}."


def _opening(plan: RetryPlanned) -> str:
    return f"After {try_of(plan.of)} Airflow set a wait of {format_duration(plan.wait)}"

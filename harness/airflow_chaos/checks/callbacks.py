"""`callback-count`: each callback that a task declares is called once for each transition that it is for."""

from collections.abc import Iterator
from dataclasses import dataclass

from airflow_chaos.checks import repairs
from airflow_chaos.checks.digest import Digest, Instance, Step
from airflow_chaos.checks.finding import about, once_per_task
from airflow_chaos.checks.touch import stopped_by_fail_fast
from airflow_chaos.history import History
from airflow_chaos.results import Finding
from airflow_chaos.scenario.vocabulary import EXPLORED
from airflow_chaos.wording import count, times

_STATES = {"retry": "up_for_retry", "failure": "failed", "success": "success"}


@dataclass(frozen=True)
class _Tally:
    instance: Instance
    kind: str
    transitions: list[Step]
    due: int
    optional: int
    seen: int


def owed_callbacks(history: History) -> int:
    """How many calls are due but not yet seen. Those that the DAG processor makes come late."""
    return sum(max(0, tally.due - tally.seen) for tally in _tallies(Digest.of(history)))


def check_callbacks(history: History) -> Iterator[Finding]:
    wrong = (tally for tally in _tallies(Digest.of(history)) if not 0 <= tally.seen - tally.due <= tally.optional)
    return once_per_task(map(_finding, wrong))


def _tallies(digest: Digest) -> Iterator[_Tally]:
    for instance in digest.instances:
        for kind, declared in instance.spec.callbacks.items() if instance.spec else ():
            # Versions differ on whether a try that is stopped from outside calls back.
            stopped = sum(
                step.previous == "running" and step.state in ("restarting", "skipped") for step in instance.steps
            )
            transitions = [
                step
                for step in instance.steps
                if step.state == _STATES[kind] and step.previous not in ("none", "restarting", "skipped")
            ]
            excused = sum(_is_excused(digest, instance, step) for step in transitions if kind == "failure")
            due, optional = len(transitions) - excused, stopped + excused
            seen = sum(called == kind for _, called in instance.callbacks)
            yield _Tally(instance, kind, transitions, declared * due, declared * optional, seen)


def _is_excused(digest: Digest, instance: Instance, failure: Step) -> bool:
    """Airflow 3 calls nothing when a last try is killed. No DAG can repair that, so `explore` lets it pass."""
    if _died(instance, failure) and EXPLORED in digest.start.scenario.tags:
        return True
    return failure.number in instance.attempts and stopped_by_fail_fast(digest, instance.attempts[failure.number])


def _died(instance: Instance, step: Step) -> bool:
    attempt = instance.attempts.get(step.number)
    return bool(attempt and attempt.ended and attempt.ended.outcome == "died")


def _finding(tally: _Tally) -> Finding:
    steps = tally.transitions or tally.instance.steps
    of = steps[-1].event.of if steps else tally.instance.of
    state = _STATES[tally.kind]
    history = f"reached {state} {times(len(tally.transitions))}" if tally.transitions else f"never reached {state}"
    seen = f"made {tally.seen}" if tally.seen else "made none"
    message = f"`{of.label}` {history}, which is due {count(tally.due, f'{tally.kind} callback')}, but Airflow {seen}."
    if tally.kind == "failure" and tally.seen < tally.due and _died(tally.instance, tally.transitions[-1]):
        message += " The process of its last try died. A failure callback on the DAG does not depend on that process."
    return about(of, "callback-count", message, subject=f"on_{tally.kind}_callback", repair=repairs.AIRFLOW)

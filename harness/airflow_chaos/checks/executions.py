"""`unexpected-state`, from inside the tasks: evidence that does not rest on Airflow's own records."""

from collections import defaultdict
from collections.abc import Iterator

from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.finding import once_per_task
from airflow_chaos.checks.transitions import unexpected
from airflow_chaos.history import CodeEnded, CodeStarted, History, Try
from airflow_chaos.results import Finding
from airflow_chaos.wording import sentence, try_of

_DEATH_NOTICED_WITHIN = 2  # seconds; a death is seen from outside, and so a little late


def check_executions(history: History) -> Iterator[Finding]:
    return once_per_task(_replay(Digest.of(history)))


def _replay(digest: Digest) -> Iterator[Finding]:
    running: dict[Try, list[CodeStarted]] = defaultdict(list)
    latest: dict[tuple[str, str, int], CodeStarted] = {}
    returned = set()
    succeeded = _successes_never_cleared(digest)
    # A stopped process lives on without running any code.
    may_be_stopped = any(fault.kind == "pause" for fault in digest.start.scenario.faults)
    for event in digest:
        if type(event) is CodeStarted:
            of, attempt = event.of, digest.attempt(event.of)
            states = attempt.states if attempt else set()
            success = succeeded.get(of.instance, of.number)
            if success < of.number or (of in returned and "success" in states):
                yield unexpected(
                    of, f"The code of `{of.label}` ran again after try {success} had succeeded, with no clear."
                )
            elif "running" not in states:
                yield unexpected(of, f"The code of {try_of(of)} ran, but Airflow never recorded that try as running.")
            running[of].append(event)
            latest[of.instance] = event
        elif type(event) is CodeEnded and running[event.of]:
            # Only an end proves that a try was still alive when the next one began.
            start, rival = running[event.of].pop(), latest[event.of.instance]
            outlived = not may_be_stopped and event.wall - rival.wall > _DEATH_NOTICED_WITHIN
            if rival is not start and (event.outcome != "died" or outlived):
                message = f"{try_of(event.of)} was still running when try {rival.of.number} began, so both ran at once"
                yield unexpected(rival.of, sentence(message))
            if event.outcome == "returned":
                returned.add(event.of)


def _successes_never_cleared(digest: Digest) -> dict[tuple[str, str, int], int]:
    """Instance: the number of the first try that succeeded after its last clear."""
    found = {}
    for instance in digest.instances:
        for step in reversed(instance.steps):
            if step.cleared:
                break
            if step.state == "success":
                found[instance.of.instance] = step.number
    return found

"""What a run with no faults did, in the form that faulted runs are held against."""

from collections import defaultdict

from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.doubts import describe_refusal, spoilers
from airflow_chaos.history import CleanRun, CodeEnded, CodeStarted, History, Refused, Requested, Stalled, Try


def summarize_clean(history: History) -> CleanRun:
    digest = Digest.of(history)
    state = digest.state_of_run(digest.settled) or "none"
    tasks, errors, contacts = {}, {}, {}
    for instance in digest.instances_at(digest.settled):
        label, attempts = instance.of.label, instance.attempts.values()
        if instance.steps:
            tasks[label] = instance.state_at(digest.settled)
        if failures := [attempt.error for attempt in attempts if attempt.failed]:
            errors[label] = failures[-1]
        if targets := {target for attempt in attempts for target in attempt.contacts}:
            contacts[label] = tuple(sorted(targets))
    doubts = spoilers(digest)
    if digest.each(Stalled):
        doubts.append(
            "The clean run stopped making progress, so there is nothing to compare with. "
            "Give its sensors what they wait for, or raise `stuck_after` in chaos.yaml if a task is only slow."
        )
    if state != "success":
        doubts += {refusal.address: describe_refusal(refusal) for refusal in digest.each(Refused)}.values()
    return CleanRun(
        state=state,
        tasks=tasks,
        errors=errors,
        seconds=_code_seconds(digest),
        contacts=contacts,
        requests=tuple(digest.each(Requested)),
        doubts=tuple(doubts),
    )


def _code_seconds(digest: Digest) -> dict[str, float]:
    """Of each instance's last try, over all its starts."""
    started: dict[Try, float] = {}
    seconds: dict[Try, float] = defaultdict(float)
    for event in digest:
        if type(event) is CodeStarted:
            started[event.of] = event.wall
        elif type(event) is CodeEnded and event.of in started:
            seconds[event.of] += event.wall - started.pop(event.of)
    return {of.label: round(total, 3) for of, total in seconds.items()}

"""`expectation`: each line of `expect` holds, for the run as the faults left it."""

from collections import defaultdict
from collections.abc import Iterator

from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.finding import about
from airflow_chaos.checks.retry_model import describe_wait
from airflow_chaos.checks.retry_wait import WAIT_TOLERANCE
from airflow_chaos.checks.summary import task_results
from airflow_chaos.history import MAIN, History, Settled, Stalled, Try
from airflow_chaos.results import Finding, TaskResult
from airflow_chaos.scenario.durations import format_duration
from airflow_chaos.scenario.model import TaskExpectation, Wait
from airflow_chaos.wording import count, listing, names, quote, task_of, times, tries, try_of


def check_expectations(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    yield from _run(digest)
    yield from _tasks(digest)
    yield from _tables(digest)


def why_run_failed(digest: Digest) -> tuple[Try | None, str]:
    """The first task of the main run that the faults left failed, and a clause about it."""
    for instance in digest.instances_at(digest.settled):
        if instance.of.run == MAIN and instance.state_at(digest.settled) == "failed":
            of = instance.steps_before(digest.settled)[-1].event.of
            attempt = digest.attempt(of)
            error = f" with {quote(attempt.error, 240)}" if attempt and attempt.error else ""
            return of, f"{try_of(of)} failed{error}"
    return None, "no task failed, so it timed out or was deadlocked"


def _unmet(subject: str, message: str, task: str | None = None, try_number: int | None = None) -> Finding:
    return Finding(code="expectation", subject=subject, message=message, task=task, try_number=try_number)


def _run(digest: Digest) -> Iterator[Finding]:
    expect, end = digest.start.scenario.expect, digest.run_state(digest.settled)
    if end is None or end.state not in ("success", "failed") or digest.each(Stalled):
        return  # `stuck` says it, or the scenario is inconclusive
    if expect.run == "failed" and end.state == "success":
        yield _unmet("run", "The run was expected to fail, but it succeeded.")
    elif expect.run == "success" and end.state == "failed" and not digest.start.explored:
        culprit, cause = why_run_failed(digest)
        yield about(culprit, "expectation", f"The run was expected to succeed, but it failed: {cause}.", subject="run")
    took = end.t - digest.runs[MAIN].t
    if expect.finishes_within is not None and took > expect.finishes_within:
        limit = format_duration(expect.finishes_within)
        yield _unmet(
            "finishes_within", f"The run was expected to end within {limit}, but took {format_duration(took)}."
        )


def _tasks(digest: Digest) -> Iterator[Finding]:
    expected_tasks = digest.start.scenario.expect.tasks
    by_key: dict[str, dict[str, TaskResult]] = defaultdict(dict)
    for label, result in task_results(digest).items() if expected_tasks else ():
        by_key[label][label] = result
        if result.state != "removed":
            by_key[task_of(label)][label] = result
    for key, expected in expected_tasks.items():
        if not by_key[key]:
            yield _unmet("tasks", f"`expect` names `{key}`, but the run has no such task instance.", key)
        reported = set()
        for label, result in by_key[key].items():
            for line, wanted, seen in _task_differences(expected, result):
                if line not in reported:
                    reported.add(line)
                    yield _unmet(line, f"`{label}` was expected to {wanted}, but {seen}.", label, result.tries or None)


def _task_differences(expected: TaskExpectation, result: TaskResult) -> Iterator[tuple[str, str, str]]:
    if expected.state is not None and result.state != expected.state:
        yield "state", f"end {expected.state}", f"its state is {result.state}"
    if expected.tries is not None and result.tries != expected.tries:
        yield "tries", f"take {tries(expected.tries)}", f"it took {result.tries}"
    if expected.waits is not None and not _waits_match(expected.waits, result.waits_s):
        wanted = f"wait {listing(map(describe_wait, expected.waits))}" if expected.waits else "wait for no retry"
        waited = listing(map(format_duration, result.waits_s))
        yield "waits", wanted, f"it waited {waited}" if waited else "it waited for no retry"
    if expected.states is not None:
        states = result.states_beside(expected.states)
        if states != expected.states:
            yield "states", f"go [{', '.join(expected.states)}]", f"it went [{', '.join(states)}]"
    for kind, calls in expected.callbacks.items():
        if (seen := result.callbacks.get(kind, 0)) != calls:
            yield f"callbacks.{kind}", f"call its {kind} callback {times(calls)}", f"it did {times(seen)}"


def _waits_match(expected: tuple[Wait, ...], waits: tuple[float, ...]) -> bool:
    return len(expected) == len(waits) and all(
        wanted.low - WAIT_TOLERANCE <= wait <= wanted.high + WAIT_TOLERANCE
        for wanted, wait in zip(expected, waits, strict=True)
    )


def _tables(digest: Digest) -> Iterator[Finding]:
    expected_tables = digest.start.scenario.expect.tables
    for table in digest.each(Settled)[0].tables:
        expected, name = expected_tables[table.table], table.table
        if table.error:
            yield _unmet(name, f"`expect` names `{name}`, which could not be counted: {table.error.rstrip('.')}.")
            continue
        if expected.rows is not None and table.rows != expected.rows:
            yield _unmet(
                name, f"`{name}` was expected to hold {count(expected.rows, 'row')}, but holds {table.rows:,}."
            )
        if table.repeated_keys:
            examples = listing(f"({', '.join(map(str, sample.row))})" for sample in table.samples[:3])
            yield _unmet(
                name,
                f"`{name}` was expected to be unique on {names(expected.unique)}, but it holds "
                f"{count(table.repeated_keys, 'key')} more than once{f', such as {examples}' if examples else ''}.",
            )

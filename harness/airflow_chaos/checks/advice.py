"""What is worth a look, but changes no verdict."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from airflow_chaos.checks import repairs
from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.doubts import describe_refusal
from airflow_chaos.checks.expectations import why_run_failed
from airflow_chaos.checks.poisoned_retry import input_was_cleaned_up
from airflow_chaos.checks.retry_model import backs_off, retry_budget
from airflow_chaos.checks.touch import Touches
from airflow_chaos.checks.xcom import describe_push, pushes_over
from airflow_chaos.dagspec import DagSpec
from airflow_chaos.history import Compared, FileWritten, PartDied, Refused
from airflow_chaos.results import Advice
from airflow_chaos.scenario.durations import format_duration
from airflow_chaos.scenario.vocabulary import LASTING_KINDS
from airflow_chaos.wording import count, names, quote

_LARGE_XCOM = 48 * 1024  # bytes; what Airflow itself once allowed
_SUSPENDED = frozenset({"deferred", "up_for_reschedule", "awaiting_input"})


def advise(digest: Digest) -> tuple[Advice, ...]:
    kinds = (_retries, _short_budgets, _long_backoffs, _silent_failures)
    on_dags = [piece for kind in kinds for dag in digest.start.dags.values() for piece in kind(digest, dag)]
    return tuple(dict.fromkeys([*_red_run(digest), *on_dags, *_leftovers(digest), *_deaths(digest)]))


def _red_run(digest: Digest) -> Iterator[Advice]:
    if not digest.start.explored or digest.state_of_run(digest.settled) != "failed":
        return
    if starved := next((it for it in digest.attempts if input_was_cleaned_up(digest, it)), None):
        message = (
            f"`{starved.of.label}` fails if it is cleared once the run has ended: {quote(starved.error, 240)}. "
            "If a later task removes its input, make that again first."
        )
        yield Advice(code="red-run", task=starved.of.label, message=message)
    elif digest.state_of_run(digest.end) == "success":  # if a clear does not help, that is a finding
        culprit, cause = why_run_failed(digest)
        message = f"This fault turns the run red: {cause}. Someone would have to clear it by hand."
        yield Advice(code="red-run", task=culprit.label if culprit else None, message=message)


def _about_tasks(code: str, tasks: Collection[str], message: str) -> Iterator[Advice]:
    """One piece for all of a DAG's tasks. It names no DAG, so that a report can say it once for many."""
    if tasks:
        only = next(iter(tasks)) if len(tasks) == 1 else None
        yield Advice(code=code, task=only, message=message.replace("TASKS", names(tasks), 1))


def _retries(digest: Digest, dag: DagSpec) -> Iterator[Advice]:
    clean = digest.start.clean
    networked, completed, does_more = set(), set(), set()
    outward = {written.of for written in digest.each(FileWritten)} | {refusal.of for refusal in digest.each(Refused)}
    for instance in digest.instances:
        if instance.run.dag != dag.id:
            continue
        name, attempts = instance.of.task, instance.attempts.values()
        if any(it.contacts for it in attempts) or (clean and clean.contacts.get(digest.clean_label(instance.of))):
            networked.add(name)
        if any(it.ended and it.ended.outcome == "returned" for it in attempts):
            completed.add(name)
        if any(it.of in outward or it.states & _SUSPENDED for it in attempts):
            does_more.add(name)
    computing = completed - networked - does_more
    yield from _about_tasks(
        "no-retries",
        [name for name, task in dag.tasks.items() if name in networked and not task.retries],
        "One lost connection would fail TASKS. Set retries on tasks that use the network.",
    )
    yield from _about_tasks(
        "needless-retries",
        [
            name
            for name, task in dag.tasks.items()
            if name in computing and task.retries and not re.search("Sensor|TriggerDagRun|[Bb]ash", task.operator)
        ],
        "TASKS used no network and wrote no output. Unless a worker dies, retries there only delay the news of a bug.",
    )


def _short_budgets(digest: Digest, dag: DagSpec) -> Iterator[Advice]:
    touches = Touches(digest)
    outages: dict[str, float] = defaultdict(float)
    for attempt in digest.attempts:
        if attempt.failed and digest.runs[attempt.of.run].dag == dag.id:
            # A try waits through the other kinds, instead of being spent.
            lengths = [fault.duration or 0 for fault, _ in touches.on(attempt) if fault.kind not in LASTING_KINDS]
            outages[attempt.of.task] = max([outages[attempt.of.task], *lengths])
    budgets = {
        name: retry_budget(dag, name).survives for name in outages if name in dag.tasks and dag.tasks[name].retries
    }
    if short := [name for name, survives in budgets.items() if survives < outages[name]]:
        shortest = min(short, key=budgets.__getitem__)
        yield from _about_tasks(
            "short-retry-budget",
            short,
            f"The retries of TASKS can be spent in {format_duration(budgets[shortest])}, and the outage took "
            f"{format_duration(outages[shortest])}. Raise retries or retry_delay.",
        )


def _long_backoffs(digest: Digest, dag: DagSpec) -> Iterator[Advice]:
    waits = {name: retry_budget(dag, name).failed_after for name, task in dag.tasks.items() if backs_off(task)}
    if dag.period and (late := [name for name, wait in waits.items() if wait > dag.period]):
        yield from _about_tasks(
            "backoff-passes-next-run",
            late,
            f"Backoff can keep TASKS waiting for {format_duration(max(waits.values()))}, and the next run is due "
            f"after {format_duration(dag.period)}. Set max_retry_delay, or lower retries.",
        )


def _silent_failures(digest: Digest, dag: DagSpec) -> Iterator[Advice]:
    working = {name: task for name, task in dag.tasks.items() if "Empty" not in task.operator}
    silent = [name for name, task in working.items() if not task.callbacks.get("failure")]
    if silent and not dag.has_failure_callback:
        which = "a task" if len(silent) == len(working) else names(silent)
        message = f"No callback reports the failure of {which}. Set on_failure_callback on the DAG."
        yield Advice(code="no-failure-callback", message=message)


def _leftovers(digest: Digest) -> Iterator[Advice]:
    for compared in digest.each(Compared):
        if paths := [file.path for file in compared.files if file.status == "leftover"]:
            message = (
                f"The run left {count(len(paths), 'staging file')} behind: {names(paths)}. "
                "Have the retry reuse or remove them."
            )
            yield Advice(code="leftover-file", message=message)
        if uploads := compared.abandoned_uploads:
            message = (
                f"The run abandoned {count(len(uploads), 'multipart upload')}: {names(uploads)}. "
                "S3 bills for their parts until a lifecycle rule (AbortIncompleteMultipartUpload) removes them."
            )
            yield Advice(code="abandoned-upload", message=message)
    for push in pushes_over(digest, _LARGE_XCOM) if digest.start.xcom_limit is None else ():
        yield Advice(code="large-xcom", task=push.of.label, message=f"{describe_push(push)}. {repairs.XCOM}")
    for refusal in {refusal.address: refusal for refusal in digest.each(Refused)}.values():
        yield Advice(code="refused-connection", task=refusal.of.label, message=describe_refusal(refusal))


def _deaths(digest: Digest) -> Iterator[Advice]:
    for death in digest.each(PartDied):
        message = f"Airflow's {death.part} exited under this fault, and was restarted."
        yield Advice(code="part-died", message=f"{message} In production, something must do that.")

"""What is worth a look, but changes no verdict."""

from collections import defaultdict
from collections.abc import Iterator

from airflow_chaos.checks import repairs
from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.doubts import describe_refusal
from airflow_chaos.checks.expectations import why_run_failed
from airflow_chaos.checks.retry_model import backs_off, retry_budget
from airflow_chaos.checks.touch import Touches
from airflow_chaos.checks.wording import count, names
from airflow_chaos.checks.xcom import describe_push, pushes_over
from airflow_chaos.history import Compared, FileWritten, Refused
from airflow_chaos.results import Advice
from airflow_chaos.scenario.durations import format_duration

_LARGE_XCOM = 48 * 1024  # bytes; what Airflow itself once allowed
_SUSPENDED = frozenset({"deferred", "up_for_reschedule", "awaiting_input"})


def advise(digest: Digest) -> tuple[Advice, ...]:
    found = (*_red_run(digest), *_retries(digest), *_short_budgets(digest), *_schedules(digest), *_leftovers(digest))
    return tuple(dict.fromkeys(found))


def _red_run(digest: Digest) -> Iterator[Advice]:
    if digest.start.explored and digest.state_of_run(digest.settled) == "failed":
        culprit, cause = why_run_failed(digest)
        message = f"This fault turns the run red: {cause}. Someone would have to clear it by hand."
        yield Advice(code="red-run", task=culprit.label if culprit else None, message=message)


def _retries(digest: Digest) -> Iterator[Advice]:
    clean = digest.start.clean
    contacts: dict[tuple[str, str], set[str]] = defaultdict(set)
    completed, does_more = set(), set()
    outward = {written.of for written in digest.each(FileWritten)} | {refusal.of for refusal in digest.each(Refused)}
    for attempt in digest.attempts:
        key = digest.runs[attempt.of.run].dag, attempt.of.task
        contacts[key] |= attempt.contacts | set(clean.contacts.get(digest.clean_label(attempt.of), ()) if clean else ())
        if attempt.ended and attempt.ended.outcome == "returned":
            completed.add(key)
        if attempt.of in outward or attempt.states & _SUSPENDED:
            does_more.add(key)
    for dag in digest.start.dags.values():
        for name, task in dag.tasks.items():
            targets = contacts[dag.id, name]
            waits_on_airflow = "Sensor" in task.operator or "TriggerDagRun" in task.operator
            computes = (dag.id, name) in completed and (dag.id, name) not in does_more and not waits_on_airflow
            if targets and not task.retries:
                message = f"`{name}` reaches {names(sorted(targets))} with no retries, so one lost connection fails it."
                yield Advice(code="no-retries", task=name, message=message)
            elif task.retries and computes and not targets:
                message = (
                    f"`{name}` has retries={task.retries}, but was seen only to compute. "
                    "A bug in it would fail the same way on every try, and be reported later."
                )
                yield Advice(code="needless-retries", task=name, message=message)


def _short_budgets(digest: Digest) -> Iterator[Advice]:
    touches = Touches(digest)
    outages: dict[tuple[str, str], float] = defaultdict(float)
    for attempt in digest.attempts:
        for fault, _ in touches.on(attempt) if attempt.failed else ():
            key = digest.runs[attempt.of.run].dag, attempt.of.task
            outages[key] = max(outages[key], fault.duration or 0)
    for dag in digest.start.dags.values():
        for name, task in dag.tasks.items():
            outage = outages[dag.id, name]
            if outage and task.retries and (survives := retry_budget(dag, name).survives) < outage:
                message = (
                    f"The retries of `{name}` are sure to outlast an outage of {format_duration(survives)}, and this "
                    f"one took {format_duration(outage)}. Raise retries or retry_delay, or turn on backoff."
                )
                yield Advice(code="short-retry-budget", task=name, message=message)


def _schedules(digest: Digest) -> Iterator[Advice]:
    for dag in digest.start.dags.values():
        for name, task in dag.tasks.items():
            if dag.period and backs_off(task) and (worst := retry_budget(dag, name).failed_after) > dag.period:
                message = (
                    f"With backoff `{name}` can wait {format_duration(worst)} in all, and the next run is due after "
                    f"{format_duration(dag.period)}. Set max_retry_delay, or lower retries."
                )
                yield Advice(code="backoff-passes-next-run", task=name, message=message)
        silent = [
            name
            for name, task in dag.tasks.items()
            if not task.callbacks.get("failure") and "Empty" not in task.operator
        ]
        if silent and not dag.has_failure_callback:
            message = f"No callback tells anyone when {names(silent)} of `{dag.id}` fail{'s' * (len(silent) == 1)}."
            yield Advice(code="no-failure-callback", message=f"{message} Set on_failure_callback on the DAG.")


def _leftovers(digest: Digest) -> Iterator[Advice]:
    for compared in digest.each(Compared):
        if paths := [file.path for file in compared.files if file.status == "leftover"]:
            message = (
                f"The run left {count(len(paths), 'staging file')} behind: {names(paths)}. "
                "Use a staging name that the retry writes again, or remove old ones first."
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

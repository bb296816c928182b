"""What a history that was polled from the REST API cannot prove, either way."""

from collections.abc import Callable, Iterable, Iterator

from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.retry_wait import WAIT_TOLERANCE, Retry, retries_of, shortest_wait
from airflow_chaos.history import Stalled, TaskState
from airflow_chaos.results import Advice, Finding
from airflow_chaos.scenario.durations import format_duration
from airflow_chaos.wording import sentence, try_of

_ADVICE_THAT_HOLDS = ("short-retry-budget",)  # the rest rests on callbacks and contacts, which were not seen


def sift(digest: Digest, findings: Iterable[Finding]) -> tuple[list[Finding], list[Finding]]:
    """Those that are proven, and the rest."""
    unseen, may_be_fail_fast = set(_expected_but_unseen(digest)), _fail_fast_explains(digest)
    # A task that failed with retries left may have raised AirflowFailException.
    last_tries = {(it.of.label, it.of.number) for it in digest.attempts if "failed" in it.states}
    proven: list[Finding] = []
    unproven: list[Finding] = []
    for finding in findings:
        in_doubt = {
            "stuck": digest.start.clean is None,
            "expectation": finding.subject == "waits" and finding.task in unseen,
            "try-count": (finding.task, finding.try_number) in last_tries,
        }
        (unproven if in_doubt.get(finding.code) or may_be_fail_fast(finding) else proven).append(finding)
    return proven, unproven


def doubts(digest: Digest, unproven: Iterable[Finding]) -> Iterator[str]:
    dag = digest.start.scenario.dag
    for finding in filter(_fail_fast_explains(digest), unproven):
        yield (
            f"`fail_fast` would explain this, and the API does not show whether {dag} has it: {finding.message} "
            f"Add `fail_fast: {{{dag}: true}}`, or `false`, under `attach` in chaos.yaml."
        )
    for stall in digest.each(Stalled) if digest.start.clean is None else ():
        yield (
            f"Nothing changed for {format_duration(round(stall.seconds))}, and with no clean run it is not known "
            "whether that is usual. If a task is only slow, raise `stuck_after` in chaos.yaml."
        )
    for label in _expected_but_unseen(digest):
        yield (
            f"`expect` names the waits of `{label}`, but one was over before the API showed its length. "
            "Lower `attach.poll_every`, or remove `waits`."
        )


def advise(digest: Digest, usual: Iterable[Advice], unproven: Iterable[Finding]) -> Iterator[Advice]:
    yield from (advice for advice in usual if advice.code in _ADVICE_THAT_HOLDS)
    for finding in unproven:
        if finding.code == "try-count":
            message = f"{finding.message} The API does not show whether its code forbade a retry."
            yield Advice(code="unverified-try-count", task=finding.task, message=message)
    for instance in digest.instances:
        retries = (retry for retry in retries_of(digest, instance) if retry.resumed and not _is_verified(retry))
        if retry := next(retries, None):
            yield Advice(code="unverified-wait", task=instance.of.label, message=_about_wait(digest, retry))
    if not all(event.observed for event in digest.each(TaskState)):
        yield Advice(code="not-observed", message="Some task states were not observed, but rebuilt from records.")
    if digest.start.clean is None:
        message = "There was no clean run to compare rows with, so only `expect.tables` was checked."
        yield Advice(code="no-clean-run", message=f"{message} Give `attach.warehouse.reset` in chaos.yaml.")


def _fail_fast_explains(digest: Digest) -> Callable[[Finding], bool]:
    """Along with a failed task, it fails those that run, and skips the rest, which then write nothing."""
    clean = digest.start.clean
    if digest.start.dags[digest.start.scenario.dag].fail_fast is not None or clean is None:
        return lambda _: False
    failed, skipped = (
        {it.of.label for step, it in digest.steps if step.state == state != clean.tasks.get(digest.clean_label(it.of))}
        for state in ("failed", "skipped")
    )

    def explains(finding: Finding) -> bool:
        if finding.code == "poisoned-retry":
            return finding.task in failed and len(failed) > 1
        return finding.code.endswith("-rows") and bool(failed and skipped)

    return explains


def _expected_but_unseen(digest: Digest) -> list[str]:
    expected = {key for key, task in digest.start.scenario.expect.tasks.items() if task.waits is not None}
    return [
        instance.of.label
        for instance in digest.instances
        if expected & {instance.of.label, instance.of.task}
        and any(retry.step.position < digest.settled and not retry.planned for retry in retries_of(digest, instance))
    ]


def _is_verified(retry: Retry) -> bool:
    known = retry.planned and retry.measured and retry.modelled is not None
    return bool(known) and abs(retry.plans[0].wait - (retry.modelled or 0)) <= WAIT_TOLERANCE


def _about_wait(digest: Digest, retry: Retry) -> str:
    wait = f"the wait after {try_of(retry.step.event.of)}"
    if retry.planned and retry.measured:
        return sentence(
            f"{wait} was set to {format_duration(retry.planned.wait)}, but {retry.basis} "
            f"{format_duration(retry.modelled or 0)}. A max_retry_delay or a retry policy would explain that, and the "
            "API shows neither"
        )
    took = f"took {format_duration(round(retry.measured.wait, 1))}" if retry.measured else "could not be measured"
    floor = shortest_wait(digest, retry) if retry.measured else None
    checked = "it was not checked" if floor is None else f"it was checked only to be at least {format_duration(floor)}"
    return sentence(f"{wait} {took}. The API did not show what Airflow had set, so {checked}")

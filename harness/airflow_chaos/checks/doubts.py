"""Why a scenario that shows no defect still proves nothing. Each reason ends with its remedy."""

from collections.abc import Iterator

from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.poisoned_retry import tolerated_addresses
from airflow_chaos.checks.retry_wait import retries_of
from airflow_chaos.checks.touch import Touches
from airflow_chaos.history import (
    MAIN,
    Aborted,
    CleanRun,
    Committed,
    Compared,
    FaultLanded,
    FaultTouched,
    Finished,
    Refused,
    Requested,
    Settled,
    Stalled,
)
from airflow_chaos.scenario.model import Fault
from airflow_chaos.scenario.vocabulary import EXPLORED
from airflow_chaos.wording import quote, sentence, try_of


def spoilers(digest: Digest) -> list[str]:
    """Reasons to trust nothing in the history, its findings included."""
    if aborts := digest.each(Aborted):
        return [sentence(abort.reason) for abort in aborts]
    if not digest.each(Finished) or not digest.each(Settled) or MAIN not in digest.runs:
        return ["The scenario was cut short before it finished, so nothing in it can be trusted. Run it again."]
    reasons = [
        f"The run for the earlier date `{name}` failed with no fault in it, so the scenario did not start from the "
        "state that it describes. Make that date succeed, or take it out of `earlier_dates`."
        for name, run in digest.runs.items()
        if run.role == "earlier" and digest.state_of_run(digest.end, name) == "failed"
    ]
    if reasons or digest.each(Stalled):
        return reasons
    if not any(instance.steps for instance in digest.instances if instance.of.run == MAIN):
        return [
            "The run had no tasks, so nothing was tested. "
            "Choose a `logical_date` between the start_date and end_date of the DAG and its tasks."
        ]
    if digest.state_of_run(digest.settled) not in ("success", "failed"):
        return ["The run had not ended when it was judged, so its outcome is unknown. Run the scenario again."]
    return []


def idle_faults(digest: Digest) -> Iterator[str]:
    landed = {landing.fault for landing in digest.each(FaultLanded)}
    touched = {touch.fault for touch in digest.each(FaultTouched)}
    for index, fault in enumerate(digest.start.scenario.faults):
        if index not in landed:
            yield f'The fault "{fault.describe()}" never landed, so it tested nothing: {_why_not_landed(digest, fault)}'
        elif index not in touched and digest.start.sampled:
            yield (
                f'The fault "{fault.describe()}" landed, but Airflow\'s API showed no effect on the run, so it may '
                "have tested nothing. Check that the proxy or command is the right one, and that the fault lasts until "
                f"a task needs `{fault.target}`."
            )
        elif index not in touched:
            yield (
                f'The fault "{fault.describe()}" landed, but nothing used `{fault.target}` while it lasted, so it '
                "tested nothing. Attach it with `at` to a point of a task that does, or give it a longer `for`."
            )


def _why_not_landed(digest: Digest, fault: Fault) -> str:
    at = fault.at
    if digest.start.sampled:
        return (
            "its task never ran, or it or the run was over too soon. Attach it to a task that takes longer, shorten "
            "`after`, or lower `attach.poll_every`."
        )
    if at is None:
        return f"no task reached `{fault.target}`. Check that the DAG uses a conn id that chaos.yaml gives to it."
    who = f"`{at.task}`" if at.task else "any task"
    numbers = [attempt.of.number for attempt in digest.attempts if attempt.began and at.task in (None, attempt.of.task)]
    if not numbers:
        return f"{who if at.task else 'the tasks'} never ran. Attach it to a task that runs on this date."
    if at.try_number > max(numbers):
        return f"there was no try {at.try_number} of {who}. Attach it to an earlier try, or add a fault that fails one."
    if at.after:
        return "its point never came, or the run ended before `after` had passed. Attach it to a point with no delay."
    matching = f" with a statement that matches {quote(at.statement)}" if at.statement else ""
    nth = f" number {at.nth}" if at.nth > 1 else ""
    return (
        f"try {at.try_number} of {who} never came to {at.point}{nth}{matching}. "
        "`airflow-chaos explore` lists the points that the DAG has."
    )


def failed_clean_run(digest: Digest) -> Iterator[str]:
    clean, scenario = digest.start.clean, digest.start.scenario
    # A saved finding lets a fault turn the run red, but a "repair" that breaks the DAG must not pass it.
    explored = digest.start.explored or EXPLORED in scenario.tags
    expected = scenario.expect.run == "failed" or (scenario.expect.run == "any" and not explored)
    if clean and clean.state != "success" and not expected and (clean.state == "failed" or not clean.doubts):
        if_meant = "" if explored else " If it is meant to fail, set `expect.run` to `failed`."
        yield describe_failed_clean_run(clean) + if_meant


def describe_failed_clean_run(clean: CleanRun) -> str:
    task = next((label for label, state in clean.tasks.items() if state == "failed"), None)
    error = clean.errors.get(task or "")
    cause = (f": `{task}` failed" if task else "") + (f" with {quote(error, 240)}" if error else "")
    return (
        f"The DAG does not succeed even with no faults{cause}. So there is nothing to compare with. Give it the "
        "tables, Variables and connections that it needs in chaos.yaml."
    )


def refusals(digest: Digest) -> Iterator[str]:
    """A refusal matters once a try fails, unless faults explain every failure and a try succeeded in spite of it."""
    refused = {refusal.address: refusal for refusal in digest.each(Refused)}
    if not refused:
        return
    clean, touches = digest.start.clean, Touches(digest)
    failures = [attempt for attempt in digest.attempts if attempt.failed]
    unexplained = (clean and clean.state != "success") or not all(map(touches.on, failures))
    tolerated = tolerated_addresses(digest)
    for address, refusal in refused.items():
        if unexplained or (failures and address not in tolerated):
            yield describe_refusal(refusal)


def describe_refusal(refusal: Refused) -> str:
    return (
        f"`{refusal.of.label}` was refused a connection to `{refusal.address}`, which the stack does not provide. "
        "In chaos.yaml, add it to the `aliases` of the warehouse or a service, "
        "or to `allow_hosts` if it is safe to reach."
    )


def missing_evidence(digest: Digest) -> Iterator[str]:
    yield from _unverified_waits(digest)
    if digest.each(Stalled):
        return
    if digest.start.clean and not digest.each(Compared):
        yield "The output was never compared with the clean run's. Run the scenario again."
    if _replays_on_nothing(digest):
        yield "The DAG wrote nothing, so the saved finding was not tested. Give it rows to load on this logical date."
    for table in sorted(digest.start.scenario.expect.tables.keys() - {t.table for t in digest.each(Settled)[0].tables}):
        yield f"`expect` names `{table}`, but its rows were never counted. Run the scenario again."
    for name, doubt in _doubtful_outputs(digest):
        yield sentence(f"the comparison of `{name}` proves nothing: {doubt}")


def _replays_on_nothing(digest: Digest) -> bool:
    """A kill or a clear still lands on a DAG that no longer has work to do, and would pass for a repair."""
    outputs = (compared.tables or compared.files for compared in digest.each(Compared))
    wrote = any((*digest.each(Committed), *digest.each(Requested), *outputs))
    return EXPLORED in digest.start.scenario.tags and not digest.start.explored and not wrote


def doubtful_clean_run(digest: Digest) -> list[str]:
    """A doubt that one table or file repeats is about that one alone, and leaves the others fit to judge."""
    local = {doubt for _, doubt in _doubtful_outputs(digest)}
    clean = digest.start.clean
    return [sentence(doubt) for doubt in (clean.doubts if clean else ()) if doubt not in local]


def _doubtful_outputs(digest: Digest) -> list[tuple[str, str]]:
    doubts: list[tuple[str, str | None]] = []
    for compared in digest.each(Compared):
        doubts += [(table.table, table.doubt) for table in compared.tables]
        doubts += [(file.path, file.doubt or (file.rows.doubt if file.rows else None)) for file in compared.files]
    return [(name, doubt) for name, doubt in doubts if doubt]


def _unverified_waits(digest: Digest) -> Iterator[str]:
    unverified = {}
    for instance in digest.instances:
        for retry in retries_of(digest, instance):
            if retry.modelled is None:
                reason = f"The DAG `{instance.run.dag}` was not read before it ran, so its retries were not checked."
                unverified[instance.run.dag, ""] = f"{reason} Trigger it by a fixed id, or test it by itself."
            elif retry.resumed and retry.wait is None and not digest.start.sampled:
                unverified[instance.run.dag, instance.of.task] = (
                    f"Airflow retried {try_of(retry.step.event.of)}, but the wait that it computed was never seen, so "
                    "it was not checked. Run the scenario again; if this stays, try a supported Airflow version."
                )
    yield from unverified.values()

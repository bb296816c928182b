"""What happened, as results show it: tasks, faults and the timeline."""

from collections import Counter

from airflow_chaos.checks.digest import FINISHED, TRY_FAILED, Digest, Instance
from airflow_chaos.checks.retry_wait import retries_of
from airflow_chaos.history import Cleared, Compared, Event, FaultHealed, FaultLanded, FaultTouched, Skipped
from airflow_chaos.results import FaultResult, Span, TaskResult, Timeline


def task_results(digest: Digest) -> dict[str, TaskResult]:
    """As the faults left them."""
    # A callback that comes late still belongs to the run as it settled, until the harness clears something.
    recovery = next((at for at, cleared in digest.placed(Cleared) if cleared.by == "harness"), digest.end)
    results = {}
    for instance in digest.instances_at(digest.settled):
        if instance.run.role == "earlier":
            continue
        steps = instance.steps_before(digest.settled)
        waits = (retry.wait for retry in retries_of(digest, instance) if retry.step.position < digest.settled)
        declared = dict.fromkeys(instance.spec.callbacks if instance.spec else (), 0)
        results[instance.of.label] = TaskResult(
            state=instance.state_at(digest.settled),
            tries=max((step.number for step in steps), default=0),
            waits_s=tuple(wait for wait in waits if wait is not None),
            states=tuple(step.state for step in steps),
            callbacks=declared | Counter(kind for position, kind in instance.callbacks if position < recovery),
        )
    return results


def fault_results(digest: Digest) -> tuple[FaultResult, ...]:
    landings = {landing.fault: landing for landing in reversed(digest.each(FaultLanded))}
    healed = {healing.fault: healing.t for healing in digest.each(FaultHealed)}
    touched = {touch.fault for touch in digest.each(FaultTouched)}
    results = []
    for index, fault in enumerate(digest.start.scenario.faults):
        landing = landings.get(index) or FaultLanded(fault=index)
        results.append(
            FaultResult(
                kind=fault.kind,
                target=fault.target,
                description=fault.describe(),
                task=landing.on.label if landing.on else fault.task or (fault.at.task if fault.at else None),
                point=landing.point or (fault.at.point if fault.at else None),
                landed=landing.t if index in landings else None,
                healed=healed.get(index),
                touched=index in touched,
                statement=landing.statement,
                recent=landing.recent,
                note=landing.note,
            )
        )
    return tuple(results)


def timeline(digest: Digest, settled: Event) -> Timeline:
    end = max(event.t for event in digest)
    shown = {instance.of.instance for instance in digest.instances_at(digest.end)}
    recovered = any(cleared.by == "harness" for cleared in digest.each(Cleared))
    return Timeline(
        tasks={
            instance.of.label: _spans(instance, end)
            for instance in digest.instances
            if instance.steps or instance.of.instance in shown
        },
        skips=tuple((skip.t, skip.t + skip.seconds) for skip in digest.each(Skipped)),
        settled=settled.t if recovered else None,
    )


def _spans(instance: Instance, history_end: float) -> tuple[Span, ...]:
    spans = []
    for step in instance.steps:
        if step.state == "none":
            continue
        start, attempt = step.event.t, instance.attempts.get(step.number)
        end = start if step.state in FINISHED else step.following.event.t if step.following else history_end
        failing = step.state in TRY_FAILED or (step.following is not None and step.following.state in TRY_FAILED)
        error = attempt.error if attempt and failing else ""
        span = Span(state=step.state, try_number=step.number, start=start, end=max(start, end), error=error)
        spans.append(span if step.event.observed else span.model_copy(update={"observed": False}))
    return tuple(spans)


def ignored_columns(digest: Digest) -> dict[str, dict[str, str]]:
    ignored: dict[str, dict[str, str]] = {}
    for compared in digest.each(Compared):
        ignored |= {table.table: table.ignored for table in compared.tables if table.ignored}
        ignored |= {file.path: file.rows.ignored for file in compared.files if file.rows and file.rows.ignored}
    return ignored


def recovery_seconds(digest: Digest) -> float | None:
    """From the last healing to the end of a green run. None if the run ended before a fault had healed."""
    end = digest.run_state(digest.settled)
    healed = max((healing.t for healing in digest.each(FaultHealed)), default=None)
    if end is None or end.state != "success" or healed is None or healed > end.t:
        return None
    return round(end.t - healed, 3)

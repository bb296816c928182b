"""Which tries a fault may have made fail."""

from bisect import bisect
from collections import defaultdict

from airflow_chaos.checks.digest import Attempt, Digest
from airflow_chaos.history import FaultHealed, FaultLanded, FaultTouched, RunState, Try
from airflow_chaos.scenario.model import Fault

AIRFLOW_PARTS = frozenset(
    {"metadata-db", "execution-api", "broker", "scheduler", "api-server", "dag-processor", "triggerer", "worker"}
)


class Touches:
    def __init__(self, digest: Digest) -> None:
        self._digest = digest
        self._faults = digest.start.scenario.faults
        self._healed = {event.fault: position for position, event in digest.placed(FaultHealed)}
        self._named: dict[Try | None, set[int]] = defaultdict(set)
        for touch in digest.each(FaultTouched):
            self._named[touch.of].add(touch.fault)

    def on(self, attempt: Attempt) -> list[tuple[Fault, FaultLanded]]:
        """The faults that touched this try. An overlap excuses nothing: the runs must not disturb each other."""
        return [
            (fault, landing)
            for position, landing in self._digest.placed(FaultLanded)
            if (fault := self._faults[landing.fault]).kind != "overlap"
            and (landing.fault in self._named.get(attempt.of, ()) or self._exposed(attempt, landing, position))
        ]

    def _exposed(self, attempt: Attempt, landing: FaultLanded, landed: int) -> bool:
        target = self._faults[landing.fault].target
        if target == "task":
            return landing.on == attempt.of
        healed = self._healed.get(landing.fault, self._digest.end)
        if target in AIRFLOW_PARTS:
            return attempt.first < healed and landed < attempt.last
        clean = self._digest.start.clean
        usual = clean.contacts.get(self._digest.clean_label(attempt.of), ()) if clean else ()
        reaches = target in attempt.contacts or target in usual
        return reaches and (attempt.began or attempt.first) < healed and landed < attempt.last


def reports_failed_run(digest: Digest, attempt: Attempt) -> bool:
    """Whether this try waited for a run that it had triggered, and that run failed."""
    spec = digest.instance(attempt.of).spec
    return bool(spec and "TriggerDagRun" in spec.operator) and any(
        position < attempt.last and change.state == "failed" and digest.runs[change.run].role == "triggered"
        for position, change in digest.placed(RunState)
    )


def stopped_by_fail_fast(digest: Digest, attempt: Attempt) -> bool:
    """Whether another task of a `fail_fast` DAG failed along with this try, and so may have ended it for good."""
    dag, own = digest.dag(attempt.of.run), digest.instance(attempt.of)
    failure = next((step for step in own.steps if step.event.of == attempt.of and step.state == "failed"), None)
    if not (dag and dag.fail_fast and failure):
        return False
    # Both failures are one transaction of Airflow's, so either may be recorded first.
    cleared = failure.following.position if failure.following else digest.end
    began = next(step.event.wall for step in own.steps if step.event.of == attempt.of)
    before = bisect(digest.failures, cleared, key=lambda failed: failed[0].position)
    return any(
        other is not own
        and other.run is own.run
        and (attempt.first < step.position or (digest.start.sampled and began <= step.event.wall))  # seen in one poll
        for step, other in (digest.failures[index] for index in reversed(range(before)))
    )

"""How long Airflow waits before a retry, worked out without Airflow so that it can be held against it."""

import hashlib
import math
from dataclasses import dataclass
from datetime import UTC, datetime

from airflow_chaos.dagspec import DagSpec, TaskSpec
from airflow_chaos.scenario.durations import format_duration
from airflow_chaos.scenario.model import Wait

_MOST_WAITS = 1000  # some tasks retry all but for ever; by then a wait has reached its cap


@dataclass(frozen=True)
class RetryBudget:
    waits: tuple[Wait, ...]  # one for each retry, up to _MOST_WAITS
    survives: float  # the longest outage that is sure to end before the last try, since tries fail fast in one
    failed_after: float  # the worst time from the first try's start until the task is finally failed


def backs_off(task: TaskSpec) -> bool:
    return task.backoff > 0 and task.backoff != 1


def wait_after(dag: DagSpec, task_id: str, failed_try: int, stored_date: datetime | None) -> float:
    """The exact wait in one run. Airflow's jitter is a hash, not a random number."""
    task = dag.tasks[task_id]
    if not backs_off(task):
        return task.retry_delay
    date = stored_date.astimezone(UTC) if stored_date else None
    digest = hashlib.sha1(f"{dag.id}#{task_id}#{date}#{failed_try}".encode(), usedforsecurity=False)
    base = _base(dag, task, failed_try)
    return _capped(dag, task, base + int(digest.hexdigest(), 16) % base)


def wait_range(dag: DagSpec, task_id: str, failed_try: int) -> Wait:
    """The shortest and longest wait over all logical dates."""
    task = dag.tasks[task_id]
    if not backs_off(task):
        return Wait(low=task.retry_delay, high=task.retry_delay)
    base = _base(dag, task, failed_try)
    return Wait(low=_capped(dag, task, base), high=_capped(dag, task, 2 * base - 1))


def retry_budget(dag: DagSpec, task_id: str, try_takes: float = 0) -> RetryBudget:
    task = dag.tasks[task_id]
    waits = tuple(wait_range(dag, task_id, failed_try) for failed_try in range(1, min(task.retries, _MOST_WAITS) + 1))
    unlisted = task.retries - len(waits)
    last = waits[-1] if waits else Wait(low=0, high=0)
    longest_try = min(try_takes, task.execution_timeout or math.inf)
    return RetryBudget(
        waits=waits,
        survives=sum(wait.low for wait in waits) + unlisted * last.low,
        failed_after=sum(wait.high for wait in waits) + unlisted * last.high + (task.retries + 1) * longest_try,
    )


def describe_wait(wait: Wait) -> str:
    return "..".join(map(format_duration, dict.fromkeys((wait.low, wait.high))))


def _base(dag: DagSpec, task: TaskSpec, failed_try: int) -> int:
    try:
        return max(1, math.ceil(task.retry_delay * task.backoff ** (failed_try - 1)))
    except OverflowError:
        return math.ceil(dag.max_task_retry_delay)


def _capped(dag: DagSpec, task: TaskSpec, wait: int) -> float:
    # Airflow reads a max_retry_delay of zero as no cap.
    return float(min(wait, dag.max_task_retry_delay, task.max_retry_delay or math.inf))

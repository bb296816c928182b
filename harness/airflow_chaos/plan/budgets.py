"""How long each task's retries last."""

from airflow_chaos.checks.retry_model import backs_off, retry_budget
from airflow_chaos.dagspec import DagSpec, Origin
from airflow_chaos.frozen import Frozen
from airflow_chaos.scenario.durations import format_duration
from airflow_chaos.scenario.model import Wait


class TaskBudget(Frozen):
    retries: int
    retries_from: Origin
    retry_delay_s: float
    retry_delay_from: Origin
    backoff: float | None
    waits_s: tuple[Wait, ...]
    survives_s: float
    failed_after_s: float
    warnings: tuple[str, ...]


def budgets_of(dag: DagSpec, try_takes: float) -> dict[str, TaskBudget]:
    return {name: _budget(dag, name, try_takes) for name in dag.tasks}


def _budget(dag: DagSpec, name: str, try_takes: float) -> TaskBudget:
    task, budget = dag.tasks[name], retry_budget(dag, name, try_takes)
    warnings = []
    if task.has_retry_policy:
        warnings.append(f"`{name}` has a retry policy, which may choose other waits or give up sooner.")
    if task.execution_timeout and task.execution_timeout < try_takes:
        warnings.append(f"Every try of `{name}` would pass its timeout of {format_duration(task.execution_timeout)}.")
    if task.retries and dag.dagrun_timeout and dag.dagrun_timeout < budget.failed_after:
        limit = format_duration(dag.dagrun_timeout)
        warnings.append(f"The dagrun_timeout of {limit} can end the run before `{name}` has used its retries.")
    if task.retries and dag.period and dag.period < budget.failed_after:
        warnings.append(
            f"`{name}` can still be retrying when the next run is due, after {format_duration(dag.period)}."
        )
    return TaskBudget(
        retries=task.retries,
        retries_from=task.retries_from,
        retry_delay_s=task.retry_delay,
        retry_delay_from=task.retry_delay_from,
        backoff=task.backoff if backs_off(task) else None,
        waits_s=budget.waits,
        survives_s=budget.survives,
        failed_after_s=budget.failed_after,
        warnings=tuple(warnings),
    )

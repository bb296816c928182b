"""A plan as lines for the terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from airflow_chaos.checks.retry_model import describe_wait
from airflow_chaos.plan.budgets import TaskBudget
from airflow_chaos.plan.planning import Plan
from airflow_chaos.scenario.durations import format_duration
from airflow_chaos.wording import count

_HEADINGS = ("task", "retries", "retry_delay", "waits", "survives", "failed after")
_ORIGINS = {"task": "task", "default_args": "default_args", "default": "Airflow's default"}
_WAITS_SHOWN = 6


def plan_lines(plan: Plan) -> Iterator[str]:
    takes = format_duration(plan.try_takes_s) if plan.try_takes_s else "no time (see --try-takes)"
    yield "survives: the longest outage that the retries are sure to outlast, since tries fail fast in one."
    yield f"failed after: the worst time until the task is finally failed, if each try takes {takes}."
    for dag, tasks in plan.dags.items():
        yield from ("", f"DAG {dag}")
        yield from _columns([_HEADINGS, *(_row(name, budget) for name, budget in tasks.items())])
        yield from (f"  Warning: {warning}" for budget in tasks.values() for warning in budget.warnings)
    for forecast in plan.scenarios:
        yield from ("", f"Scenario {forecast.name} ({forecast.dag})")
        yield from _columns([(format_duration(step.at_s), step.what) for step in forecast.steps])
        yield from (f"  {note}" for note in forecast.notes)
        yield from (f"  Warning: {warning}" for warning in forecast.warnings)
    for error in plan.import_errors:
        yield from ("", *error.splitlines())
    summary = f"{count(len(plan.dags), 'DAG')} and {count(len(plan.scenarios), 'valid scenario')}"
    warned = [forecast.name for forecast in plan.scenarios if forecast.warnings]
    yield from ("", f"{summary} on Airflow {plan.airflow_version}. No task was run.")
    yield from (f"See the warning for: {name}" for name in warned)


def _row(name: str, budget: TaskBudget) -> tuple[str, ...]:
    backoff = f", backoff x{budget.backoff:g}" if budget.backoff else ""
    return (
        name,
        f"{budget.retries} ({_ORIGINS[budget.retries_from]})",
        f"{format_duration(budget.retry_delay_s)} ({_ORIGINS[budget.retry_delay_from]}){backoff}",
        _waits(budget) or "none",
        format_duration(budget.survives_s) if budget.retries else "no outage",
        format_duration(budget.failed_after_s),
    )


def _waits(budget: TaskBudget) -> str:
    runs = [(describe_wait(wait), len(list(same))) for wait, same in groupby(budget.waits_s)][:_WAITS_SHOWN]
    shown = [f"{wait} ({times:,} times)" if times > 2 else ", ".join([wait] * times) for wait, times in runs]
    rest = budget.retries - sum(times for _, times in runs)
    return ", ".join(shown) + (f" and {rest:,} more" if rest > 0 else "")


def _columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "".join(f"  {cell:<{width}}" for cell, width in zip(row, widths, strict=True)).rstrip()

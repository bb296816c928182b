"""What a scenario expects, beside what happened. The checks have judged it; this only words it."""

from collections.abc import Iterator
from dataclasses import dataclass

from airflow_chaos.checks.retry_model import describe_wait
from airflow_chaos.results import ScenarioResult, TaskResult
from airflow_chaos.scenario.durations import format_duration
from airflow_chaos.scenario.model import TableExpectation, TaskExpectation
from airflow_chaos.wording import count, duration, listed, task_of

_OF_THE_RUN = ("run", "finishes_within")  # subjects of findings


@dataclass(frozen=True)
class Line:
    subject: str
    expected: str
    observed: str
    unmet: bool


def expected_and_observed(scenario: ScenarioResult) -> Iterator[Line]:
    expect = scenario.expect
    unmet = [finding for finding in scenario.findings if finding.code == "expectation"]
    expected: str = "any state" if expect.run == "any" else expect.run
    if expect.finishes_within is not None:
        expected += f", within {format_duration(expect.finishes_within)}"
    observed = f"{scenario.run_state}, after {duration(scenario.scenario_s)}"
    yield Line("The run", expected, observed, any(finding.subject in _OF_THE_RUN for finding in unmet))
    for name, wanted in expect.tasks.items():
        instances = (task for label, task in scenario.tasks.items() if _is_instance(label, name))
        seen = list(dict.fromkeys(_observed(task, wanted) for task in instances))
        broken = any(_is_instance(finding.task or "", name) for finding in unmet if finding.subject not in _OF_THE_RUN)
        yield Line(name, _expected(wanted), listed(seen, 3) or "did not run", broken)
    for name, table in expect.tables.items():
        messages = [finding.message for finding in unmet if finding.subject == name and not finding.task]
        fine = "no finding" if scenario.reasons else "as expected"  # a scenario in doubt may not have been judged
        yield Line(name, _expected_table(table), " ".join(messages) or fine, bool(messages))


def _is_instance(label: str, name: str) -> bool:
    return name in (label, task_of(label))


def _expected(wanted: TaskExpectation) -> str:
    waits = None if wanted.waits is None else [describe_wait(wait) for wait in wanted.waits]
    return _describe(wanted.state, wanted.tries, waits, wanted.states, list(wanted.callbacks.items()))


def _observed(task: TaskResult, wanted: TaskExpectation) -> str:
    waits = [duration(wait) for wait in task.waits_s] if task.waits_s or wanted.waits is not None else None
    states = None if wanted.states is None else task.states_beside(wanted.states)
    callbacks = [(str(kind), task.callbacks.get(kind, 0)) for kind in wanted.callbacks]
    return _describe(task.state, task.tries, waits, states, callbacks)


def _describe(
    state: str | None,
    tries: int | None,
    waits: list[str] | None,
    states: tuple[str, ...] | None,
    callbacks: list[tuple[str, int]],
) -> str:
    parts = [
        state,
        None if tries is None else count(tries, "try", "tries"),
        None if waits is None else f"waits {' then '.join(waits)}" if waits else "no wait",
        *(count(number, f"{kind} callback") for kind, number in callbacks),
    ]
    return "\n".join(filter(None, [", ".join(filter(None, parts)), " → ".join(states or ())]))


def _expected_table(table: TableExpectation) -> str:
    rows = "" if table.rows is None else count(table.rows, "row")
    return ", ".join(filter(None, [rows, f"unique ({', '.join(table.unique)})" if table.unique else ""]))

"""Checks the DAGs, tasks and dates that a scenario names, once Airflow has parsed the DAGs."""

from collections.abc import Iterator, Mapping

from airflow_chaos.dagspec import DagSpec
from airflow_chaos.scenario.loading import LoadedScenario
from airflow_chaos.scenario.mistakes import Location, Mistake
from airflow_chaos.scenario.model import Label, Scenario
from airflow_chaos.scenario.needs import dates_of


def check_references(loaded: LoadedScenario, dags: Mapping[str, DagSpec]) -> None:
    """Raises one InputError for all that is wrong."""
    scenario = loaded.scenario
    if scenario.dag not in dags:
        raise loaded.error(("dag",), "unknown DAG", scenario.dag, sorted(dags))
    runs = _runs(scenario, dags)
    mistakes = list(_dates_outside(dags[scenario.dag], scenario))
    for location, label in _labels(scenario):
        if mistake := _check_label(label, runs):
            mistakes.append(mistake.under(*location))
    loaded.refuse(mistakes)


def _runs(scenario: Scenario, dags: Mapping[str, DagSpec]) -> dict[str | None, DagSpec]:
    """The DAG behind each prefix that a label may have. Any DAG may be triggered, as its id can be computed."""
    own = dags[scenario.dag]
    runs: dict[str | None, DagSpec] = {
        name: dag for name, dag in dags.items() if dag is not own or name in own.triggers
    }
    if any(fault.kind == "overlap" for fault in scenario.faults):
        runs["overlap"] = own
    return runs | {None: own}


def _labels(scenario: Scenario) -> Iterator[tuple[Location, Label]]:
    for index, fault in enumerate(scenario.faults):
        if fault.task is not None:
            yield ("faults", index, "clear", "task"), Label(None, fault.task, None)
        if at := fault.at:
            yield ("faults", index, "at", "task" if at.task else "dag"), Label(at.dag, at.task or "", at.map_index)
    for key in scenario.expect.tasks:
        yield ("expect", "tasks", key), Label.parse(key)


def _check_label(label: Label, runs: dict[str | None, DagSpec]) -> Mistake | None:
    dag = runs.get(label.run)
    if dag is None:
        if label.run == "overlap":
            return Mistake("this scenario has no run named", "overlap", remedy="Add the fault `overlap: run`.")
        if label.run == runs[None].id:
            return Mistake("a task of the scenario's own DAG is written without", label.run)
        return Mistake("unknown DAG", label.run, sorted(filter(None, runs)))
    if label.task and label.task not in dag.tasks:
        return Mistake("unknown task", label.task, dag.tasks)
    if label.task and label.map_index is not None and not dag.tasks[label.task].mapped:
        return Mistake(f"{label.task!r} is not a mapped task, so it has no instance", label.map_index)
    return None


def _dates_outside(dag: DagSpec, scenario: Scenario) -> Iterator[Mistake]:
    remedy = "Airflow would run no task, so choose a date within the DAG's life."
    for location, moment in dates_of(scenario):
        if dag.start_date and moment < dag.start_date:
            problem = f"{moment.isoformat()} is before the start_date of {dag.id}, {dag.start_date.isoformat()}"
            yield Mistake(problem, remedy=remedy, location=location)
        elif dag.end_date and moment > dag.end_date:
            problem = f"{moment.isoformat()} is after the end_date of {dag.id}, {dag.end_date.isoformat()}"
            yield Mistake(problem, remedy=remedy, location=location)

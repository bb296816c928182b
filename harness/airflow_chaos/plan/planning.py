"""Has Airflow parse the DAGs, and makes the plan."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from airflow_chaos.errors import InputError
from airflow_chaos.frozen import Frozen
from airflow_chaos.plan.budgets import TaskBudget, budgets_of
from airflow_chaos.plan.forecast import Forecast, forecast
from airflow_chaos.runner.dates import date_offset
from airflow_chaos.runner.options import Options
from airflow_chaos.runner.run import describe_import_errors, inspect_for
from airflow_chaos.scenario.loading import LoadedScenario
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.inspection import Inspection, Wanted
from airflow_chaos.stack.opening import open_own_stack
from airflow_chaos.stack.runtime import Programs


class Plan(Frozen):
    """`plan.json`."""

    format: int = 1
    airflow_version: str
    try_takes_s: float
    dags: dict[str, dict[str, TaskBudget]]
    scenarios: tuple[Forecast, ...]
    import_errors: tuple[str, ...]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "plan.json").write_text(self.model_dump_json(indent=2), encoding="utf-8")


async def make_plan(
    project: Project,
    programs: Programs,
    options: Options,
    scenarios: Sequence[LoadedScenario],
    try_takes: float,
    every_dag: bool,
) -> Plan:
    async with open_own_stack(project, programs, options.slots, options.out) as stack:
        inspection = await inspect_for(stack, scenarios)
        dags = {name: dag for it in scenarios for name, dag in inspection.family(it.scenario.dag).items()}
        whole = await stack.inspect(Wanted(all=True)) if every_dag else None
    import_errors = describe_import_errors(whole) if whole else []
    if whole and not whole.dags:
        raise InputError("\n".join([f"Airflow found no DAG in {project.dags}.", *import_errors]))
    dags |= whole.dags if whole else {}
    return Plan(
        airflow_version=programs.airflow_version,
        try_takes_s=try_takes,
        dags={name: budgets_of(dags[name], try_takes) for name in sorted(dags)},
        scenarios=tuple(_forecast(it.scenario, inspection, try_takes) for it in scenarios),
        import_errors=tuple(import_errors),
    )


def _forecast(scenario: Scenario, inspection: Inspection, try_takes: float) -> Forecast:
    dag = inspection.dags[scenario.dag]
    date = inspection.interval(dag.id, scenario.logical_date).logical_date
    return forecast(scenario, dag, date + timedelta(microseconds=date_offset(scenario.name, dag, date)), try_takes)

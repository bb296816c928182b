"""What a scenario needs from its project, all of which can be checked before anything starts."""

from collections.abc import Iterator
from datetime import UTC, datetime

from airflow_chaos.scenario import vocabulary
from airflow_chaos.scenario.mistakes import Location, Mistake
from airflow_chaos.scenario.model import Fault, Scenario
from airflow_chaos.scenario.project import Project


def unmet_needs(scenario: Scenario, project: Project) -> Iterator[Mistake]:
    for index, fault in enumerate(scenario.faults):
        yield from (mistake.under("faults", index) for mistake in _of_fault(fault, project))
    yield from _future_dates(scenario)


def dates_of(scenario: Scenario) -> Iterator[tuple[Location, datetime]]:
    if scenario.logical_date:
        yield ("logical_date",), scenario.logical_date
    yield from ((("earlier_dates", index), moment) for index, moment in enumerate(scenario.earlier_dates))


def _future_dates(scenario: Scenario) -> Iterator[Mistake]:
    for location, moment in dates_of(scenario):
        if moment > datetime.now(UTC):
            remedy = "Airflow would not run it, so choose a past date."
            yield Mistake(f"{moment.isoformat()} is in the future", remedy=remedy, location=location)


def _of_fault(fault: Fault, project: Project) -> Iterator[Mistake]:
    services = tuple(
        name for name, service in project.services.items() if fault.kind != "error" or service.kind == "http"
    )
    if fault.target not in (*vocabulary.TARGETS[fault.kind], *services):
        yield fault.wrong_target(services)
    if fault.target == "broker" and project.airflow.executor != "celery":
        remedy = "Set `airflow.executor: celery` in chaos.yaml."
        yield Mistake("only Celery has a", "broker", remedy=remedy, location=(fault.kind,))
    point = fault.at.point if fault.at else None
    needed = "services" if point in vocabulary.REQUEST_POINTS else "outputs" if point == "mid_write" else None
    if needed == "services" and fault.target == "execution-api":
        return  # tasks always send it requests
    if needed and not getattr(project, needed):
        yield Mistake(f"with no `{needed}` in chaos.yaml, no task can reach", point, location=("at", "point"))

"""Tasks against faults."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import get_args

from airflow_chaos.report.overview import worst_first
from airflow_chaos.results import ScenarioResult
from airflow_chaos.scenario.model import Point
from airflow_chaos.wording import task_of

Column = tuple[str, str]  # "drop warehouse", "after_commit"
_POINTS = get_args(Point)


@dataclass(frozen=True)
class Matrix:
    columns: list[Column]
    rows: dict[str, dict[str, dict[Column, list[ScenarioResult]]]]  # DAG: task: column; all worst first

    @property
    def faults(self) -> list[tuple[str, int]]:
        """Each fault, and how many columns it spans."""
        return [(fault, len(list(own))) for fault, own in groupby(self.columns, key=lambda column: column[0])]


def matrix(scenarios: Iterable[ScenarioResult]) -> Matrix:
    rows: dict[str, dict[str, dict[Column, list[ScenarioResult]]]] = defaultdict(lambda: defaultdict(dict))
    columns = set()
    for scenario in worst_first(scenarios):
        places = dict.fromkeys(
            (task_of(fault.task or ""), (f"{fault.kind} {fault.target}", fault.point or ""))
            for fault in scenario.faults
        )
        if not places and scenario.run_state and scenario.verdict != "skipped":
            places = {("", ("no fault", "")): None}
        for task, column in places:
            rows[scenario.dag][task or "(whole run)"].setdefault(column, []).append(scenario)
            columns.add(column)
    return Matrix(sorted(columns, key=_in_order_of_a_try), rows)


def _in_order_of_a_try(column: Column) -> tuple[str, int, str]:
    fault, point = column
    return fault, _POINTS.index(point) if point in _POINTS else len(_POINTS), point

"""The faults worth trying on a DAG, from what its clean run did."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from airflow_chaos.dagspec import DagSpec
from airflow_chaos.explore.footprints import TASK, WAREHOUSE, Footprint
from airflow_chaos.history import MAIN, Try
from airflow_chaos.scenario.model import At, Fault, Point

T = TypeVar("T")

# Those that make the best example of a defect come first: easy to picture, and still there after a repair.
_POINTS: tuple[Point, ...] = (
    "after_commit",
    "after_request",
    "before_commit",
    "before_request",
    "mid_write",
    "end",
    "connect",
    "mid_copy",
)


@dataclass(frozen=True)
class Cut:
    fault: Fault
    sampled: bool = True  # whether it is tried without `--exhaustive`

    @property
    def rank(self) -> tuple[bool, int]:
        """The lowest is the best example."""
        at = self.fault.at
        if at is None:
            return False, len(_POINTS) + (self.fault.task is None)
        is_crash = (self.fault.kind, self.fault.target) == ("kill", WAREHOUSE)
        return at.nth > 1 or bool(at.map_index), len(_POINTS) + 2 if is_crash else _POINTS.index(at.point)


def find_cuts(
    dag: str, family: Mapping[str, DagSpec], prints: Mapping[Try, Footprint], services: Collection[str]
) -> list[Cut]:
    """Upstream first, and in the same order whichever task happened to run first."""
    by_task: dict[tuple[str, str], list[Try]] = defaultdict(list)
    for of in sorted(prints, key=lambda of: (of.map_index, of.number)):
        by_task[of.run, of.task].append(of)
    cuts = []
    for member, spec in family.items():
        for task in spec.tasks:
            tries = by_task[MAIN if member == dag else member, task]
            writers = [of for of in tries if prints[of].writes]
            sample = {of.map_index for of in _sample(writers or tries)}
            for of in tries:
                for fault, sampled in _faults_on(of, prints[of], services):
                    cuts.append(Cut(fault, sampled and of.map_index in sample))
            if writers and member == dag:  # a triggered run is cleared with the task that triggers it
                cuts.append(Cut(Fault(kind="clear", target="run", task=task)))
    return [*cuts, Cut(Fault(kind="clear", target="run"))]


def _faults_on(of: Try, footprint: Footprint, services: Collection[str]) -> Iterator[tuple[Fault, bool]]:
    """A task that seems only to read is cut too: it may hide an error, set a Variable, or run a program that writes."""

    def fault(kind: str, target: str, point: Point, nth: int = 1) -> Fault:
        at = {
            "task": of.task,
            "dag": None if of.run == MAIN else of.run,
            "map_index": None if of.map_index < 0 else of.map_index,
            "try": of.number,
            "point": point,
            "nth": nth,
        }
        return Fault(kind=kind, target=target, at=At.model_validate(at, by_alias=True))

    for target in (WAREHOUSE, *services, TASK):
        for point in _POINTS:
            shapes = footprint.at(target, point)
            sample = _sample_of_each_shape(shapes)
            for nth in range(1, len(shapes) + 1):
                yield fault("kill" if target == TASK else "drop", target, point, nth), nth in sample
    if footprint.at(WAREHOUSE, "before_commit"):
        yield fault("kill", WAREHOUSE, "before_commit"), True


def _sample_of_each_shape(shapes: Sequence[str]) -> set[int]:
    alike = defaultdict(list)
    for nth, shape in enumerate(shapes, start=1):
        alike[shape].append(nth)
    return {nth for group in alike.values() for nth in _sample(group)}


def _sample(items: Sequence[T]) -> list[T]:
    return [items[0], items[len(items) // 2], items[-1]] if items else []

"""The faults worth trying on a DAG, from what its clean run did."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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


@dataclass(frozen=True, slots=True)
class Cut:
    """Lighter than its fault, since a task may commit 100,000 times."""

    kind: str
    target: str
    of: Try | None = None  # for a clear, any try of the task
    point: Point | None = None
    nth: int = 1
    sampled: bool = field(default=True, compare=False)  # whether it is tried without `--exhaustive`

    @property
    def fault(self) -> Fault:
        of = self.of
        if of is None or self.point is None:
            return Fault(kind=self.kind, target=self.target, task=of.task if of else None)
        at = {
            "task": of.task,
            "dag": None if of.run == MAIN else of.run,
            "map_index": None if of.map_index < 0 else of.map_index,
            "try": of.number,
            "point": self.point,
            "nth": self.nth,
        }
        return Fault(kind=self.kind, target=self.target, at=At.model_validate(at, by_alias=True))

    @property
    def rank(self) -> tuple[bool, int]:
        """The lowest is the best example."""
        if self.of is None or self.point is None:
            return False, len(_POINTS) + (self.of is None)
        is_crash = (self.kind, self.target) == ("kill", WAREHOUSE)
        return self.nth > 1 or self.of.map_index > 0, len(_POINTS) + 2 if is_crash else _POINTS.index(self.point)


def find_cuts(
    dag: str, family: Mapping[str, DagSpec], prints: Mapping[Try, Footprint], services: Collection[str]
) -> list[Cut]:
    """Upstream first, and in the same order whichever task happened to run first."""
    by_task: dict[tuple[str, str], list[Try]] = defaultdict(list)
    for of in sorted(prints, key=lambda of: (of.map_index, of.number)):
        by_task[of.run, of.task].append(of)
    cuts: list[Cut] = []
    for member, spec in family.items():
        for task in spec.tasks:
            tries = by_task[MAIN if member == dag else member, task]
            writers = [of for of in tries if prints[of].writes]
            sample = {of.map_index for of in _sample(writers or tries)}
            for of in tries:
                cuts += _cuts_in(of, prints[of], services, sampled=of.map_index in sample)
            if writers and member == dag:  # a triggered run is cleared with the task that triggers it
                cuts.append(Cut("clear", "run", Try(task=task)))
    return [*cuts, Cut("clear", "run")]


def _cuts_in(of: Try, footprint: Footprint, services: Collection[str], sampled: bool) -> Iterator[Cut]:
    """A task that seems only to read is cut too: it may hide an error, set a Variable, or run a program that writes."""
    for target in (WAREHOUSE, *services, TASK):
        for point in _POINTS:
            shapes = footprint.at(target, point)
            sample = _sample_of_each_shape(shapes) if sampled else set()
            for nth in range(1, len(shapes) + 1):
                yield Cut("kill" if target == TASK else "drop", target, of, point, nth, nth in sample)
    if footprint.at(WAREHOUSE, "before_commit"):
        yield Cut("kill", WAREHOUSE, of, "before_commit", sampled=sampled)


def _sample_of_each_shape(shapes: Sequence[str]) -> set[int]:
    alike = defaultdict(list)
    for nth, shape in enumerate(shapes, start=1):
        alike[shape].append(nth)
    return {nth for group in alike.values() for nth in _sample(group)}


def _sample(items: Sequence[T]) -> list[T]:
    return [items[0], items[len(items) // 2], items[-1]] if items else []

"""What each try of a clean run did, and so which points it reaches."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from airflow_chaos.history import (
    CallbackRan,
    CodeEnded,
    Committed,
    Connected,
    Contacted,
    Event,
    FileWritten,
    Requested,
    Try,
)
from airflow_chaos.scenario.model import Point

WAREHOUSE = "warehouse"
TASK = "task"
_LITERAL = re.compile(r"'[^']*'?|\bvalues\b.*|[0-9a-f-]*\d[0-9a-f-]*", re.IGNORECASE | re.DOTALL)
_TELLING_LENGTH = 120  # of a statement, whose end may have been cut off


@dataclass
class Footprint:
    """For each target and point, the shape of each arrival there, in order. Arrivals of one shape are alike."""

    arrivals: dict[tuple[str, Point], list[str]] = field(default_factory=lambda: defaultdict(list))

    def at(self, target: str, point: Point) -> list[str]:
        return self.arrivals.get((target, point), [])

    @property
    def writes(self) -> bool:
        return any(shapes for (_, point), shapes in self.arrivals.items() if point not in ("connect", "end"))

    def add(self, event: Event) -> None:
        match event:
            case Contacted() if event.target != WAREHOUSE:
                self.arrivals[event.target, "connect"].append("")
            case Connected():
                self.arrivals[WAREHOUSE, "connect"].append("")
            case Committed():
                shapes = [";".join(map(_shape, event.statements))] * event.count
                self.arrivals[WAREHOUSE, "before_commit"] += shapes
                self.arrivals[WAREHOUSE, "after_commit"] += shapes
                self.arrivals[WAREHOUSE, "mid_copy"] += shapes * event.copies
            case Requested(took_effect=True):
                shape = _shape(f"{event.method} {event.path}")
                self.arrivals[event.service, "before_request"].append(shape)
                self.arrivals[event.service, "after_request"].append(shape)
            case FileWritten():
                self.arrivals[TASK, "mid_write"].append(_shape(event.path))
            case CodeEnded(outcome="returned"):
                self.arrivals[TASK, "end"] = [""]


def footprints(events: Iterable[Event]) -> dict[Try, Footprint]:
    """Without what callbacks did: Airflow never retries those, so a cut there tests nothing."""
    found: dict[Try, Footprint] = defaultdict(Footprint)
    in_callback = set()
    for event in events:
        if isinstance(event, CallbackRan):
            in_callback.add(event.of)
        elif isinstance(event, Contacted | Connected | Committed | Requested | FileWritten | CodeEnded):
            footprint = found[event.of]
            if event.of not in in_callback:
                footprint.add(event)
    return dict(found)


def _shape(text: str) -> str:
    return _LITERAL.sub("?", text)[:_TELLING_LENGTH]

"""How a relay, or a task's own process, stops at a point and lets the runner put a fault there."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from airflow_chaos.history import Event, Try
from airflow_chaos.scenario.model import Point


@dataclass(frozen=True)
class Hit:
    """A conversation is being held at a point."""

    target: str  # "warehouse", a service's name, or "task"
    point: Point
    by: Try
    statement: str = ""  # the SQL of the transaction, `POST /path`, or a file's path
    recent: tuple[str, ...] = ()
    note: str = ""


class Release(Enum):
    """What becomes of the bytes that were held."""

    PASS = auto()  # deliver them and go on
    MUTE = auto()  # drop them, and relay nothing more until either side closes
    CLOSE = auto()  # drop them, and close both sides


class Gate(Protocol):
    def wants(self, target: str, point: Point, by: Try) -> bool:
        """Whether to stop at this point at all. Cheap enough to ask for every statement."""

    async def reached(self, hit: Hit) -> Release:
        """Returns once any fault due here is in place. The gate counts `nth`, so report each wanted hit once."""

    def contacted(self, target: str, by: Try) -> None:
        """The try has opened a connection to the target."""

    def record(self, event: Event) -> None:
        """Adds the event to the history, stamped with the time."""

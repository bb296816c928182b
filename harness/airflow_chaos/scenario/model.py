"""A scenario file. Every duration is in seconds."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from airflow_chaos.frozen import Frozen

Point = Literal[
    "start",
    "connect",
    "before_commit",
    "after_commit",
    "mid_copy",
    "mid_write",
    "before_request",
    "after_request",
    "end",
]


class At(Frozen):
    task: str | None = None  # None: whichever task gets there first
    dag: str | None = None  # a DAG that the run triggers; None: the scenario's own
    map_index: int | None = None
    try_number: int = Field(1, alias="try")
    point: Point = "start"
    nth: int = 1
    statement: str | None = None  # a regular expression, searched for without regard to case
    after: float = 0


class Fault(Frozen):
    kind: str
    target: str  # for `clear: {task: ID}` the target is "run", and `task` is ID
    task: str | None = None
    at: At | None = None  # None: the run's first contact with the target; for `clear`, the run's end
    duration: float | None = Field(None, alias="for")
    delay: float = 1  # latency
    rate: int = 64  # throttle, in KB/s
    bytes: int = 5  # truncate
    status: int = 503  # error

    def describe(self) -> str:
        """Such as "drop warehouse for 1m at after_commit of load"."""
        return f"{self.kind} {self.target}"


class Wait(Frozen):
    low: float
    high: float


class TaskExpectation(Frozen):
    state: str | None = None
    tries: int | None = None
    waits: tuple[Wait, ...] | None = None
    states: tuple[str, ...] | None = None
    callbacks: dict[Literal["retry", "failure", "success"], int] = {}


class TableExpectation(Frozen):
    rows: int | None = None
    unique: tuple[str, ...] = ()  # one key, made of these columns


class Expect(Frozen):
    run: Literal["success", "failed", "any"] = "success"
    finishes_within: float | None = None
    tasks: dict[str, TaskExpectation] = {}  # a mapped task's key is `load` (every instance) or `load[2]`
    tables: dict[str, TableExpectation] = {}


class Scenario(Frozen):
    name: str
    dag: str
    logical_date: datetime | None = None  # always in UTC
    conf: dict[str, Any] = {}
    faults: tuple[Fault, ...] = ()
    expect: Expect = Expect()
    known_failure: tuple[str, ...] = ()
    serial: bool = False
    earlier_dates: tuple[datetime, ...] = ()
    tags: tuple[str, ...] = ()

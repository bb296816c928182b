"""Everything observed in one scenario, in the order it was seen. Checks read nothing else."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field, TypeAdapter

from airflow_chaos.dagspec import DagSpec
from airflow_chaos.evidence import FileComparison, TableComparison, TableCount
from airflow_chaos.frozen import Frozen
from airflow_chaos.scenario.model import Point, Scenario

MAIN = "main"


class Try(Frozen):
    """One try of one task instance."""

    run: str = MAIN  # a RunCreated.run
    task: str
    map_index: int = -1
    number: int = 1

    @property
    def instance(self) -> tuple[str, str, int]:
        return self.run, self.task, self.map_index

    @property
    def label(self) -> str:
        """`load`, `load[2]`, or `overlap/load` outside the main run."""
        name = self.task if self.map_index < 0 else f"{self.task}[{self.map_index}]"
        return name if self.run == MAIN else f"{self.run}/{name}"


class Event(Frozen):
    t: float = 0  # scenario time: seconds since the scenario began, skipped ones included
    wall: float = 0  # Unix time


class CleanRun(Frozen):
    """What the same DAG did with no faults."""

    state: str
    tasks: dict[str, str] = {}  # Try.label: final state
    errors: dict[str, str] = {}  # Try.label: the last error of a task that had a failed try
    seconds: dict[str, float] = {}  # Try.label: how long its code ran
    contacts: dict[str, tuple[str, ...]] = {}  # Try.label: the targets it reached
    requests: tuple["Requested", ...] = ()
    doubts: tuple[str, ...] = ()  # why it cannot serve as a reference


class Started(Event):
    type: Literal["started"] = "started"
    format: int = 1
    scenario: Scenario
    dags: dict[str, DagSpec]  # the scenario's DAG and those it triggers
    clean: CleanRun | None = None  # None in a clean run's own history
    airflow_version: str = ""
    real_time: bool = False
    xcom_limit: int | None = None
    sampled: bool = False  # states were polled from the REST API, and nothing was seen inside tasks
    explored: bool = False  # made by `explore`, where a red run is only advice


class RunCreated(Event):
    type: Literal["run_created"] = "run_created"
    run: str = MAIN  # unique in the history: "main", "overlap", an earlier date, a triggered DAG's id
    role: Literal["main", "earlier", "overlap", "triggered"] = "main"
    dag: str
    run_id: str
    stored_date: datetime | None = None  # the logical date in Airflow's database, which its jitter hashes


class RunState(Event):
    type: Literal["run_state"] = "run_state"
    run: str = MAIN
    state: str


class TaskState(Event):
    """A transition, the same on every Airflow version.

    A failed try that will be retried is (n, up_for_retry), and (n + 1, scheduled) follows. A clear or a reset is
    (n, "none"). A task that has never been scheduled has number 0, and its first "none" is not recorded.
    """

    type: Literal["task_state"] = "task_state"
    of: Try
    state: str
    observed: bool = True  # False if it passed between two polls, and was rebuilt from Airflow's records


class RetryPlanned(Event):
    """The wait that Airflow itself computed, counted from the failed try's end."""

    type: Literal["retry_planned"] = "retry_planned"
    of: Try  # the failed try
    wait: float
    since: float = 0  # Unix time of the failed try's end
    policy_wait: float | None = None  # the delay that a retry policy asked for
    measured: bool = False  # not Airflow's figure, but the time that passed until the retry was under way


class Skipped(Event):
    """The harness moved the clock forward from `t`, and Airflow's timers for these runs with it."""

    type: Literal["skipped"] = "skipped"
    seconds: float


class CodeStarted(Event):
    """Seen from inside the task's process. A deferred or rescheduled try starts more than once."""

    type: Literal["code_started"] = "code_started"
    of: Try


class CodeEnded(Event):
    """It may come before or after the TaskState that it causes, and without a CodeStarted if a template failed."""

    type: Literal["code_ended"] = "code_ended"
    of: Try
    outcome: Literal["returned", "raised", "suspended", "died"]  # suspended: deferred or rescheduled
    error: str = ""  # "Type: message"
    forbids_retry: bool = False  # AirflowFailException, a sensor's timeout, or a retry policy


class CallbackRan(Event):
    """One of the task's callbacks was called. `of.number` may be the next try's if the scheduler asked for it."""

    type: Literal["callback_ran"] = "callback_ran"
    of: Try
    kind: str  # "retry", "failure" or "success"


class XComPushed(Event):
    type: Literal["xcom_pushed"] = "xcom_pushed"
    of: Try
    key: str
    bytes: int


class Contacted(Event):
    """The try's first attempt to reach the warehouse, a service or an allowed host."""

    type: Literal["contacted"] = "contacted"
    of: Try
    target: str


class Connected(Event):
    """The try has logged in to the warehouse, for the first time or again."""

    type: Literal["connected"] = "connected"
    of: Try


class Committed(Event):
    """`count` commits in a row that wrote, all of the same shape."""

    type: Literal["committed"] = "committed"
    of: Try
    statements: tuple[str, ...]  # those of the first, shortened, without BEGIN and COMMIT
    count: int = 1
    copies: int = 0  # COPY FROM STDIN statements in each
    inside_message: bool = False  # it committed inside one message, so cuts fall around the message


class FileWritten(Event):
    type: Literal["file_written"] = "file_written"
    of: Try
    path: str  # as in FileComparison


class PartialFile(Event):
    """After this try ended, a path that the clean run leaves held only part of its content."""

    type: Literal["partial_file"] = "partial_file"
    of: Try
    path: str
    bytes: int
    clean_bytes: int


class PartitionChanged(Event):
    """What the run of an earlier date left in a table or a file was no longer so at the end."""

    type: Literal["partition_changed"] = "partition_changed"
    subject: str  # the table or path
    date: str
    change: Literal["lost", "altered", "doubled"]
    rows: int | None = None  # how many; None for a file
    column: str | None = None  # the one that holds the date, unless the name does


class Requested(Event):
    """A request reached a service."""

    type: Literal["requested"] = "requested"
    of: Try
    service: str
    method: str
    path: str
    body: str = ""  # shortened
    fingerprint: str = ""  # of the whole request, without the run id
    status: int = 200
    took_effect: bool = False  # it changed something: not a read, an error, or a replay of an Idempotency-Key
    exempt: bool = False  # from a callback, on an `at_least_once` route, or to S3, which is judged by its objects


class Refused(Event):
    """The guard refused a connection to something that the stack does not provide."""

    type: Literal["refused"] = "refused"
    of: Try
    address: str


class FaultLanded(Event):
    type: Literal["fault_landed"] = "fault_landed"
    fault: int  # its index in the scenario
    on: Try | None = None
    point: Point | None = None
    statement: str = ""  # the SQL, request or path at the cut
    recent: tuple[str, ...] = ()  # what the connection sent before it
    note: str = ""


class FaultTouched(Event):
    """Evidence that the fault reached a try, or (with no try) the run."""

    type: Literal["fault_touched"] = "fault_touched"
    fault: int
    of: Try | None = None


class FaultHealed(Event):
    type: Literal["fault_healed"] = "fault_healed"
    fault: int


class PartDied(Event):
    """One of Airflow's processes exited under a fault on another, and was restarted as a supervisor would."""

    type: Literal["part_died"] = "part_died"
    part: str
    log: str = ""  # the end of its log


class Migrated(Event):
    """While a task waited for its retry, Airflow was stopped, migrated, and started as this version."""

    type: Literal["migrated"] = "migrated"
    version: str


class Cleared(Event):
    """Recorded just before Airflow is asked to clear these tasks."""

    type: Literal["cleared"] = "cleared"
    run: str = MAIN
    tasks: tuple[str, ...]  # with those that Airflow adds
    by: Literal["fault", "harness"]


class TriesListed(Event):
    """The tries that Airflow's REST API lists for a task instance of which a try died."""

    type: Literal["tries_listed"] = "tries_listed"
    of: Try
    numbers: tuple[int, ...]


class Settled(Event):
    """The run is as the faults left it, and `expect` is judged here. What follows is the harness's recovery."""

    type: Literal["settled"] = "settled"
    tables: tuple[TableCount, ...] = ()  # one for each entry of `expect.tables`


class Stalled(Event):
    """With every fault healed and nothing to wait for, nothing happened for this long. The runner gave up."""

    type: Literal["stalled"] = "stalled"
    seconds: float


class Compared(Event):
    """The final output against the clean run's."""

    type: Literal["compared"] = "compared"
    tables: tuple[TableComparison, ...] = ()
    files: tuple[FileComparison, ...] = ()
    abandoned_uploads: tuple[str, ...] = ()


class Aborted(Event):
    """Something other than a fault spoiled the scenario, so nothing in it can be trusted."""

    type: Literal["aborted"] = "aborted"
    reason: str


class Finished(Event):
    type: Literal["finished"] = "finished"


AnyEvent = Annotated[
    Started
    | RunCreated
    | RunState
    | TaskState
    | RetryPlanned
    | Skipped
    | CodeStarted
    | CodeEnded
    | CallbackRan
    | XComPushed
    | Contacted
    | Connected
    | Committed
    | FileWritten
    | PartialFile
    | PartitionChanged
    | Requested
    | Refused
    | FaultLanded
    | FaultTouched
    | FaultHealed
    | PartDied
    | Migrated
    | Cleared
    | TriesListed
    | Settled
    | Stalled
    | Compared
    | Aborted
    | Finished,
    Field(discriminator="type"),
]
E = TypeVar("E", bound=Event)


@cache
def _event_reader() -> TypeAdapter[Event]:
    return TypeAdapter(AnyEvent)


class History:
    """Append-only. The first event is Started."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._events = list(events)

    def __iter__(self) -> Iterator[Event]:
        return iter(self._events)

    def append(self, event: Event) -> None:
        self._events.append(event)

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self._events if isinstance(event, kind)]

    def first(self, kind: type[E]) -> E | None:
        return next((event for event in self._events if isinstance(event, kind)), None)

    @property
    def start(self) -> Started:
        start = self._events[0]
        assert isinstance(start, Started)
        return start

    def save(self, path: Path) -> None:
        path.write_text("".join(event.model_dump_json() + "\n" for event in self), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "History":
        return cls(map(_event_reader().validate_json, path.read_bytes().splitlines()))

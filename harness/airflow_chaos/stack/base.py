"""What the runner needs from any deployment."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from airflow_chaos.dagspec import Interval
    from airflow_chaos.errors import StackError
    from airflow_chaos.evidence import TableComparison
    from airflow_chaos.rest.journal import Entry
    from airflow_chaos.scenario.mistakes import Mistake
    from airflow_chaos.scenario.model import Fault, Scenario
    from airflow_chaos.scenario.project import Project
    from airflow_chaos.stack.cache import Say
    from airflow_chaos.stack.inspection import Inspection, Wanted
    from airflow_chaos.stack.own import OwnStack
    from airflow_chaos.warehouse.baseline import Baseline
    from airflow_chaos.warehouse.snapshot import RunFacts, Snapshot

RunKey = tuple[str, str]  # DAG and run id


class Journal(Protocol):
    """Delivers the changes of state of runs and their tasks, in order."""

    @property
    def blind(self) -> bool:
        """Airflow does not answer just now, so what was last delivered may be out of date."""

    async def follow(self) -> None:
        """Runs until cancelled."""

    async def catch_up(self) -> None: ...

    async def close(self) -> None: ...


class Runs(Protocol):
    async def trigger(
        self, dag: str, run_id: str, date: datetime, interval: "Interval", conf: dict[str, Any]
    ) -> None: ...

    async def clear(self, dag: str, run_id: str, tasks: Sequence[tuple[str, int]]) -> None: ...

    async def tries(self, dag: str, run_id: str, task: str, map_index: int) -> tuple[int, ...]: ...


class Breakable(Protocol):
    """A connection that network faults can be put on."""

    async def add(self, name: str, fault: "Fault") -> None: ...

    async def remove(self, name: str) -> None: ...


class Warehouse(Protocol):
    def dsn(self, database: str) -> str:
        """Leads straight to it, past every network fault."""


class Lane(Protocol):
    """A warehouse in its starting state, which one scenario at a time has to itself. Its methods block."""

    @property
    def warehouse(self) -> Warehouse: ...

    @property
    def workbench(self) -> Warehouse:
        """A server on which the harness may make temporary tables."""

    def snapshot(self, default_database: str, folder: Path, facts: "RunFacts") -> "Snapshot": ...

    def compare(self, baseline: "Baseline", facts: "RunFacts") -> "tuple[TableComparison, ...]": ...


class Stack(Protocol):
    project: "Project"
    kept: Path  # a folder for clean runs' output
    settings: dict[str, str]  # those of Airflow's that the harness has changed
    breakable: bool  # whether it is set up for faults on Airflow's own parts
    speed: int  # how much faster than in production its detection timers run
    slowest_detection: float

    @property
    def own(self) -> "OwnStack | None":
        """Itself, if the harness started it: it then has the agent, a tap, a clock that skips, and many lanes."""

    @property
    def airflow_version(self) -> str: ...

    @property
    def api(self) -> Runs: ...

    @property
    def links(self) -> "Mapping[str, Breakable]":
        """By target: those that every lane shares."""

    @property
    def secrets(self) -> Collection[str]: ...

    def refusals(self, scenario: "Scenario") -> "Iterable[Mistake]":
        """What the scenario needs, and this stack cannot do."""

    async def inspect(self, wanted: "Wanted") -> "Inspection": ...

    async def serve(self, inspection: "Inspection", dags: Collection[str]) -> None:
        """Returns once these DAGs can be triggered."""

    def journal(self, deliver: "Callable[[list[Entry]], None]") -> Journal: ...

    def lane(self) -> AbstractAsyncContextManager[Lane]: ...

    def seed_snapshot(self) -> "Snapshot | None":
        """The warehouse's starting state. None if it cannot be brought back, so that there can be no clean run."""

    async def make_breakable(self, breakable: bool, real_time: bool) -> None: ...

    async def recover(self) -> None:
        """Returns once every part of Airflow is back from the faults."""

    async def end_runs(self, runs: Collection[RunKey], unfinished: Collection[RunKey]) -> None:
        """Stops a scenario's runs, and clears them away."""

    def task_logs(self, dag: str, run_id: str) -> Path:
        """Of a run that `end_runs` has ended, laid out as Airflow does."""

    def obituary(self) -> "StackError | None":
        """About a part that is gone, and not by a fault."""


class Prepared(Protocol):
    """A deployment that is ready to be opened, and what results say about it."""

    @property
    def airflow_version(self) -> str: ...

    @property
    def postgres_version(self) -> str: ...

    @property
    def toxiproxy(self) -> object:
        """None if the built-in cuts stand in for it."""

    @property
    def notices(self) -> tuple[str, ...]: ...


def prepare(project: "Project", say: "Say") -> Prepared:
    """Downloads, builds or finds what the deployment needs. Call it outside the event loop."""
    if project.deployment == "attach":
        from airflow_chaos.stack.attach.target import find_target

        return find_target(project, say)
    from airflow_chaos.stack.provision import provision

    return provision(project, say)


def open_stack(project: "Project", prepared: Prepared, slots: int, out: Path) -> AbstractAsyncContextManager[Stack]:
    if project.deployment == "attach":
        from airflow_chaos.stack.attach.stack import AttachedStack
        from airflow_chaos.stack.attach.target import Target

        assert isinstance(prepared, Target)
        return AttachedStack.open(project, prepared)
    from airflow_chaos.stack.opening import open_own_stack
    from airflow_chaos.stack.runtime import Programs

    assert isinstance(prepared, Programs)
    return open_own_stack(project, prepared, slots, out)

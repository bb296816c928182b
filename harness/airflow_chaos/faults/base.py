"""What every fault is: something to do, and its undo."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, TypeVar

from airflow_chaos.errors import InputError
from airflow_chaos.gate import Hit, Release
from airflow_chaos.history import Try
from airflow_chaos.scenario import vocabulary
from airflow_chaos.scenario.model import Fault

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

Moment = Literal["first_contact", "before_run", "after_run"]


class Disruption:
    """One fault of one scenario, as it is carried out."""

    lands: Moment = "first_contact"  # if the scenario gives no `at`
    lands_early = False  # where tasks cannot be held at their start, it lands once they are queued
    lasts = True  # False if there is nothing to undo
    breaks_airflow: ClassVar[bool] = False  # then its scenario runs alone
    note = ""

    def __init__(self, index: int, fault: Fault, trial: "Trial") -> None:
        self.index, self.fault, self.trial = index, fault, trial

    @classmethod
    def needs_short_timers(cls, fault: Fault) -> bool:
        """Whether Airflow must be set up to notice, and soon, that something of its own is gone."""
        return cls.breaks_airflow

    async def inject(self, hit: Hit | None) -> Release:
        """Returns once the fault is in place, with what should become of a conversation held on its target."""
        raise NotImplementedError

    async def heal(self) -> None:
        """Runs on every exit, once `inject` has been called."""

    def touch(self, by: Try | None) -> None:
        """Records evidence that the fault reached the run. A fault with none makes its scenario inconclusive."""
        self.trial.faults.touch(self.index, by)

    def warehouse_dsn(self, database: str | None = None) -> str:
        """Leads straight to this scenario's warehouse, past every network fault."""
        return self.trial.lane.warehouse.dsn(database or self.trial.project.warehouse.databases[0])

    def paces(self, point: str) -> bool:
        """Whether, while it is in place, tasks should stop at this point for `pace`."""
        return False

    async def pace(self, point: str, by: Try) -> None:
        pass


D = TypeVar("D", bound=type[Disruption])
_registered: dict[tuple[str, str], type[Disruption]] = {}
SERVICE = "a service"


def disrupts(kinds: str | tuple[str, ...], *targets: str) -> Callable[[D], D]:
    """Makes the class carry out `kind: target`, which scenarios may then name."""

    def register(disruption: D) -> D:
        for kind in (kinds,) if isinstance(kinds, str) else kinds:
            _admit(kind, targets)
            _registered.update({(kind, target): disruption for target in targets})
        return disruption

    return register


def _admit(kind: str, targets: tuple[str, ...]) -> None:
    if kind in ("for", *Fault.model_fields):
        raise InputError(f"`{kind}` is a key of every fault, so it cannot be a kind. Give the fault another name")
    named = (*vocabulary.TARGETS.get(kind, ()), *(target for target in targets if target != SERVICE))
    vocabulary.TARGETS[kind] = tuple(dict.fromkeys(named))
    if SERVICE in targets:
        vocabulary.SERVICE_KINDS.add(kind)


def disruption_for(fault: Fault, services: Mapping[str, object]) -> type[Disruption] | None:
    return _registered.get((fault.kind, SERVICE if fault.target in services else fault.target))

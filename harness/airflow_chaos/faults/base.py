"""What every fault is: something to do, and its undo."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, TypeVar

from airflow_chaos.gate import Hit, Release
from airflow_chaos.history import Try
from airflow_chaos.scenario.model import Fault

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

Moment = Literal["first_contact", "before_run", "after_run"]


class Disruption:
    """One fault of one scenario, as it is carried out."""

    lands: Moment = "first_contact"  # if the scenario gives no `at`
    lasts: ClassVar[bool] = True  # False if there is nothing to undo
    breaks_airflow: ClassVar[bool] = False  # then its scenario runs alone
    note = ""

    def __init__(self, index: int, fault: Fault, trial: "Trial") -> None:
        self.index, self.fault, self.trial = index, fault, trial

    async def inject(self, hit: Hit | None) -> Release:
        """Returns once the fault is in place, with what should become of a conversation held on its target."""
        raise NotImplementedError

    async def heal(self) -> None:
        """Runs on every exit, once `inject` has been called."""

    def touch(self, by: Try | None) -> None:
        """Records evidence that the fault reached the run. A fault with none makes its scenario inconclusive."""
        self.trial.faults.touch(self.index, by)

    def paces(self, point: str) -> bool:
        """Whether, while it is in place, tasks should stop at this point for `pace`."""
        return False

    async def pace(self, point: str, by: Try) -> None:
        pass


D = TypeVar("D", bound=type[Disruption])
_registered: dict[tuple[str, str], type[Disruption]] = {}
SERVICE = "a service"


def disrupts(kinds: tuple[str, ...], *targets: str) -> Callable[[D], D]:
    def register(disruption: D) -> D:
        _registered.update({(kind, target): disruption for kind in kinds for target in targets})
        return disruption

    return register


def disruption_for(fault: Fault, services: Mapping[str, object]) -> type[Disruption] | None:
    return _registered.get((fault.kind, SERVICE if fault.target in services else fault.target))

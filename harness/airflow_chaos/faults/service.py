"""An HTTP service that answers with an error."""

from airflow_chaos.faults.base import SERVICE, Disruption, disrupts
from airflow_chaos.gate import Hit, Release


@disrupts(("error",), SERVICE)
class ErrorReplies(Disruption):
    async def inject(self, hit: Hit | None) -> Release:
        self.trial.wiring.services[self.fault.target].error_status = self.fault.status
        return Release.PASS

    async def heal(self) -> None:
        others = self.trial.faults.any_active(ErrorReplies, self.fault.target)
        self.trial.wiring.services[self.fault.target].error_status = others.fault.status if others else None

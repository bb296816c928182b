"""Faults on the way to the warehouse or a service."""

from airflow_chaos.faults.base import SERVICE, Disruption, disrupts
from airflow_chaos.gate import Hit, Release
from airflow_chaos.scenario.model import Fault

KINDS = ("drop", "reset", "hang", "latency", "throttle", "truncate")


def release_for(fault: Fault) -> Release:
    """Bytes that are being held have already passed the proxy, so a fault that cuts must discard them itself."""
    return {"drop": Release.CLOSE, "reset": Release.CLOSE, "hang": Release.MUTE}.get(fault.kind, Release.PASS)


@disrupts(KINDS, "warehouse", SERVICE)
class NetworkFault(Disruption):
    async def inject(self, hit: Hit | None) -> Release:
        await self.trial.wiring.links[self.fault.target].add(f"fault-{self.index}", self.fault)
        return release_for(self.fault)

    async def heal(self) -> None:
        await self.trial.wiring.links[self.fault.target].remove(f"fault-{self.index}")

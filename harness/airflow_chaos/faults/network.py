"""Faults on the way to the warehouse or a service."""

from airflow_chaos.faults.base import SERVICE, Disruption, disrupts
from airflow_chaos.gate import Hit, Release

KINDS = ("drop", "reset", "hang", "latency", "throttle", "truncate")
_HELD_BYTES = {"drop": Release.CLOSE, "reset": Release.CLOSE, "hang": Release.MUTE}


@disrupts(KINDS, "warehouse", SERVICE)
class NetworkFault(Disruption):
    async def inject(self, hit: Hit | None) -> Release:
        await self.trial.wiring.links[self.fault.target].add(f"fault-{self.index}", self.fault)
        return _HELD_BYTES.get(self.fault.kind, Release.PASS)

    async def heal(self) -> None:
        await self.trial.wiring.links[self.fault.target].remove(f"fault-{self.index}")

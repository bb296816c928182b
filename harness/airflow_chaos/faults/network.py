"""Faults on the way to the warehouse or a service."""

from airflow_chaos.faults.base import SERVICE, Disruption, disrupts
from airflow_chaos.gate import Hit, Release

KINDS = ("drop", "reset", "hang", "latency", "throttle", "truncate")


async def degrade(disruption: Disruption) -> Release:
    """Bytes that are being held have already passed the proxy, so a fault that cuts must discard them itself."""
    fault = disruption.fault
    await disruption.trial.wiring.link(fault.target).add(f"fault-{disruption.index}", fault)
    return {"drop": Release.CLOSE, "reset": Release.CLOSE, "hang": Release.MUTE}.get(fault.kind, Release.PASS)


async def restore(disruption: Disruption) -> None:
    await disruption.trial.wiring.link(disruption.fault.target).remove(f"fault-{disruption.index}")


@disrupts(KINDS, "warehouse", SERVICE)
class NetworkFault(Disruption):
    async def inject(self, hit: Hit | None) -> Release:
        return await degrade(self)

    async def heal(self) -> None:
        await restore(self)

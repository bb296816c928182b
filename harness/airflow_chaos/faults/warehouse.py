"""Faults on the warehouse's own process."""

import signal

from airflow_chaos.faults.base import Disruption, disrupts
from airflow_chaos.gate import Hit, Release


@disrupts(("restart", "kill"), "warehouse")
class WarehouseDown(Disruption):
    async def inject(self, hit: Hit | None) -> Release:
        server = self.trial.own_lane.warehouse
        await (server.stop() if self.fault.kind == "restart" else server.crash())
        return Release.CLOSE

    async def heal(self) -> None:
        if not self.trial.faults.any_active(WarehouseDown):
            await self.trial.own_lane.warehouse.start()
            if self.trial.faults.any_active(WarehousePause):
                _signal(self, signal.SIGSTOP)


@disrupts(("pause",), "warehouse")
class WarehousePause(Disruption):
    async def inject(self, hit: Hit | None) -> Release:
        _signal(self, signal.SIGSTOP)
        return Release.PASS

    async def heal(self) -> None:
        if not self.trial.faults.any_active(WarehousePause):
            _signal(self, signal.SIGCONT)


def _signal(disruption: Disruption, number: int) -> None:
    if process := disruption.trial.own_lane.warehouse.process:
        process.signal_family(number)

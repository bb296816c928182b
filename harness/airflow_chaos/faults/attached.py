"""Faults on an attached Airflow: through the user's own proxies and commands."""

import asyncio
from typing import TYPE_CHECKING, cast

from airflow_chaos.faults.base import Disruption, disruption_for
from airflow_chaos.faults.network import KINDS as NETWORK_KINDS
from airflow_chaos.faults.network import degrade, restore
from airflow_chaos.faults.platform import PlatformFault
from airflow_chaos.gate import Hit, Release
from airflow_chaos.scenario.model import Fault

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial
    from airflow_chaos.stack.attach.stack import AttachedStack
    from airflow_chaos.stack.base import Stack


def disruption_on(stack: "Stack", fault: Fault) -> type[Disruption] | None:
    if stack.own or fault.kind == "clear":
        return disruption_for(fault, stack.project.services)
    return RemoteWarehouseFault if fault.target == "warehouse" else RemotePlatformFault


class _RemoteFault(Disruption):
    @property
    def stack(self) -> "AttachedStack":
        return cast("AttachedStack", self.trial.stack)

    async def inject(self, hit: Hit | None) -> Release:
        if self.fault.kind in NETWORK_KINDS:
            await degrade(self)
        else:
            await self.stack.disrupt(self.fault.kind, self.fault.target)
        return Release.PASS

    async def heal(self) -> None:
        if self.fault.kind in NETWORK_KINDS:
            await restore(self)
            return
        await self.stack.heal(self.fault.kind, self.fault.target)
        # It lasts until its target is back, or a try that failed meanwhile would seem to have had no cause.
        if not (self.trial.recorder.sealed or self.trial.faults.any_active(_RemoteFault)):
            await self.stack.wait_for(self.fault.target)


class RemoteWarehouseFault(_RemoteFault):
    """No first contact can be seen, so one that lasts is put in place ahead of the task."""

    def __init__(self, index: int, fault: Fault, trial: "Trial") -> None:
        super().__init__(index, fault, trial)
        self.lasts = self.lands_early = fault.kind in NETWORK_KINDS or self.stack.can_heal(fault.kind, fault.target)
        if self.lasts:
            self.lands = "before_run"


class RemotePlatformFault(_RemoteFault, PlatformFault):
    """A command that returns 0 proves nothing. The API must show the part down, or replaced, or a try must fail."""

    async def prepare(self) -> None:
        self._before = await self.stack.pulse(self.fault.target)

    async def inject(self, hit: Hit | None) -> Release:
        if self._before.healthy:  # of a worker or a broker, the API says nothing
            self.trial.faults.meanwhile(self._watch())
        return await super().inject(hit)

    async def _watch(self) -> None:
        with self.trial.spoiled_by_errors():
            while not (await self.stack.pulse(self.fault.target)).shows_outage_since(self._before):
                await asyncio.sleep(self.stack.poll_every)
            self._look_for_bite()

"""Faults on Airflow's own parts. Their scenarios run alone, with Airflow's detection timers shortened."""

import signal

from airflow_chaos.faults.base import Disruption, disrupts
from airflow_chaos.faults.network import KINDS as NETWORK_KINDS
from airflow_chaos.faults.network import degrade, restore
from airflow_chaos.gate import Hit, Release
from airflow_chaos.runner.tracker import AT_WORK, WANTING_A_SLOT
from airflow_chaos.stack.processes import Process

_GRACE = 30  # seconds from SIGTERM to SIGKILL, as in Kubernetes
_NEEDED_BY = {
    "triggerer": ("deferred",),
    "execution-api": (*AT_WORK, *WANTING_A_SLOT),
    "worker": (*AT_WORK, *WANTING_A_SLOT),
}


class PlatformFault(Disruption):
    breaks_airflow = True

    async def prepare(self) -> None:
        """Before the run is triggered."""
        airflow = self.trial.own.airflow
        if self.fault.target == "triggerer":
            await airflow.ensure_part("triggerer")
        elif self.fault.target == "api-server" and self.fault.kind != "pause":
            await airflow.prepare_standby()

    async def inject(self, hit: Hit | None) -> Release:
        self._look_for_bite()
        if hit and hit.target == self.fault.target and not (self.fault.at and self.fault.at.after):
            self.touch(hit.by)  # its request is being held
        return await self.begin(hit) or Release.PASS

    async def heal(self) -> None:
        self._look_for_bite()
        await self.end()

    async def begin(self, hit: Hit | None) -> Release | None:
        raise NotImplementedError

    async def end(self) -> None:
        pass

    def _look_for_bite(self) -> None:
        if self.fault.target == "worker" and self.trial.project.airflow.executor == "local" and self.trial.stack.own:
            return  # only the worker that is found and signalled counts
        tracker, states = self.trial.tracker, _NEEDED_BY.get(self.fault.target)
        if any(tracker.tasks_in(states)) if states else tracker.unfinished():
            self.touch(None)


@disrupts(NETWORK_KINDS, "metadata-db", "execution-api", "broker")
class PlatformNetworkFault(PlatformFault):
    async def begin(self, hit: Hit | None) -> Release:
        return await degrade(self)

    async def end(self) -> None:
        await restore(self)


@disrupts(("restart", "kill"), "metadata-db")
class MetadataDown(PlatformFault):
    async def begin(self, hit: Hit | None) -> None:
        server = self.trial.own.airflow.metadata
        await (server.stop() if self.fault.kind == "restart" else server.crash())

    async def end(self) -> None:
        if not self.trial.faults.any_active(MetadataDown):
            await self.trial.own.airflow.metadata.start()


@disrupts(("restart", "kill"), "scheduler", "api-server", "dag-processor", "triggerer", "broker", "worker")
class PartDown(PlatformFault):
    async def begin(self, hit: Hit | None) -> None:
        stack = self.trial.own
        if self.fault.target in stack.airflow.parts:
            stack.airflow.take_down(self.fault.target, _GRACE / stack.speed if self.fault.kind == "restart" else None)
        elif worker := _local_worker(self, hit):  # the executor replaces it by itself
            worker.signal(signal.SIGTERM) if self.fault.kind == "restart" else worker.kill_family()

    async def end(self) -> None:
        airflow = self.trial.own.airflow
        if self.fault.target in airflow.held:
            airflow.held.remove(self.fault.target)
            await airflow.supervise()


@disrupts(("pause",), "scheduler", "api-server", "dag-processor", "triggerer", "broker", "worker", "metadata-db")
class PartPause(PlatformFault):
    _paused: Process | None = None

    async def begin(self, hit: Hit | None) -> None:
        airflow, target = self.trial.own.airflow, self.fault.target
        part = airflow.metadata.process if target == "metadata-db" else airflow.parts.get(target)
        self._paused = part or (_local_worker(self, hit) if target == "worker" else None)
        self._signal(signal.SIGSTOP)

    async def end(self) -> None:
        if not self.trial.faults.any_active(PartPause, self.fault.target):
            self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self._paused:  # LocalExecutor's workers are the scheduler's children, and a frozen loop leaves them running
            (self._paused.signal if self.fault.target == "scheduler" else self._paused.signal_family)(number)


def _local_worker(disruption: Disruption, hit: Hit | None) -> Process | None:
    trial = disruption.trial
    task = trial.executions.process_of(hit.by) if hit else None
    worker = task.ancestor_below(trial.own.airflow.parts["scheduler"]) if task else None
    if hit and worker:
        disruption.touch(hit.by)
    return worker

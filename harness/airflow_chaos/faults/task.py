"""Faults on a task's own process."""

import signal

from airflow_chaos.faults.base import Disruption, disrupts
from airflow_chaos.gate import Hit, Release
from airflow_chaos.stack.processes import Process


class _TaskFault(Disruption):
    def victim(self, hit: Hit | None) -> Process | None:
        """None if a delayed fault finds that the try has already ended."""
        process = self.trial.executions.process_of(hit.by) if hit else None
        if hit and process:
            self.touch(hit.by)
        return process


@disrupts(("kill",), "task")
class TaskKill(_TaskFault):
    lasts = False

    async def inject(self, hit: Hit | None) -> Release:
        if process := self.victim(hit):
            # Its children live on, as they would in production, and time is not skipped until they end.
            self.trial.executions.orphans += process.descendants()
            process.signal(signal.SIGKILL)
            await process.ended()
        return Release.CLOSE


@disrupts(("restart",), "task")
class TaskTermination(_TaskFault):
    lasts = False

    async def inject(self, hit: Hit | None) -> Release:
        if process := self.victim(hit):
            process.signal(signal.SIGTERM)
        return Release.PASS


@disrupts(("pause",), "task")
class TaskPause(_TaskFault):
    _paused: Process | None = None

    async def inject(self, hit: Hit | None) -> Release:
        self._paused = self.victim(hit)
        if self._paused:
            self._paused.signal_family(signal.SIGSTOP)
        return Release.PASS

    async def heal(self) -> None:
        if self._paused:
            self._paused.signal_family(signal.SIGCONT)

"""Clearing a task or a run, as an operator does to run it again."""

from airflow_chaos.faults.base import Disruption, disrupts
from airflow_chaos.gate import Hit, Release
from airflow_chaos.runner.recovery import clear
from airflow_chaos.scenario.model import Fault


@disrupts(("clear",), "run")
class Clear(Disruption):
    lands = "after_run"
    lasts = False

    @classmethod
    def needs_short_timers(cls, fault: Fault) -> bool:
        """A task that is cleared while it runs is stopped by its heartbeat, and found by timers if that fails."""
        return fault.at is not None

    async def inject(self, hit: Hit | None) -> Release:
        run = self.trial.main
        names = [self.fault.task] if self.fault.task else list(self.trial.dags[run.dag].tasks)
        if any(task.of.number for task in run.tasks.values() if task.of.task in names):  # something had run
            self.touch(hit.by if hit else None)
        await clear(self.trial, run, [(name, -1) for name in names], by="fault")
        return Release.PASS

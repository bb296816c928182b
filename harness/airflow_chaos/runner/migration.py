"""`compare --migrate`: runs begin on one Airflow, wait for a retry while it is upgraded, and end on the next."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from airflow_chaos.history import Migrated
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.runtime import Programs

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial
    from airflow_chaos.stack.own import OwnStack


class Migration:
    """The trials under way share one upgrade. Those that come later get the old version back, with a new database."""

    def __init__(self, stack: "OwnStack", project: Project, programs: Programs, setting_up: asyncio.Lock) -> None:
        self._stack, self._setting_up = stack, setting_up
        self._old, self._new = (stack.project, stack.programs), (project, programs)
        self._aboard = self._waiting = 0
        self._upgraded = False
        self._changed = asyncio.Condition()

    @asynccontextmanager
    async def aboard(self) -> AsyncIterator[None]:
        async with self._changed:
            await self._changed.wait_for(lambda: not self._upgraded or not self._aboard)
            if self._upgraded:
                async with self._setting_up:
                    await self._stack.change_version(*self._old, keep_runs=False)
                self._upgraded = False
            self._aboard += 1
        try:
            yield
        finally:
            self._aboard -= 1
            async with self._changed:
                self._changed.notify_all()

    async def upgrade(self) -> None:
        """Once every other trial has asked for it too, or has ended."""
        async with self._changed:
            self._waiting += 1
            try:
                await self._changed.wait_for(lambda: self._upgraded or self._waiting == self._aboard)
            finally:
                self._waiting -= 1
            if not self._upgraded:
                self._upgraded = True
                self._changed.notify_all()
                async with self._setting_up:
                    await self._stack.change_version(*self._new, keep_runs=True)

    def at_first_retry(self, trial: "Trial") -> None:
        async def before_skipping() -> bool:
            if self._upgraded and any(isinstance(event, Migrated) for event in trial.recorder.events):
                return True
            if not any(trial.tracker.tasks_in(("up_for_retry",))):
                return True
            await self.upgrade()
            trial.recorder.record(Migrated(version=self._new[1].airflow_version))
            for run in trial.tracker.unfinished():
                run.changed_at = time.time()  # the new scheduler must see each run before time is skipped
            return False

        trial.before_skipping = before_skipping

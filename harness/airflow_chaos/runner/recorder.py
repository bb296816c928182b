"""Stamps events with the time, and wakes whoever waits for something to happen."""

import asyncio
import contextlib
import time

from airflow_chaos.history import Aborted, Event, Finished, Skipped
from airflow_chaos.runner.clock import Clock


class Recorder:
    def __init__(self) -> None:
        self.clock = Clock()
        self.events: list[Event] = []
        self.sealed = False  # once the harness tidies up, what it causes is no part of the scenario
        self._changed = asyncio.Event()

    def record(self, event: Event, ago: float = 0) -> None:
        if not self.sealed or isinstance(event, Finished | Aborted):
            t = max(self.clock.now() - ago, 0)
            self.events.append(event.model_copy(update={"t": t, "wall": event.wall or time.time()}))
        self.notify()

    def skip_to(self, moment: float) -> float:
        """Returns the seconds skipped. Skips in a row make one event."""
        now, last = self.clock.now(), self.events[-1]
        seconds = max(moment - now, 0)
        if isinstance(last, Skipped):
            self.events[-1] = last.model_copy(update={"seconds": last.seconds + seconds})
        else:
            self.events.append(Skipped(t=now, wall=time.time(), seconds=seconds))
        self.clock.advance_to(moment)
        return seconds

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def watch(self) -> asyncio.Event:
        """Take it before looking at the state, so that no change is missed."""
        return self._changed


async def wait_for_change(changed: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await changed.wait()

"""Stamps events with the time, and wakes whoever waits for something to happen."""

import asyncio
import contextlib
import time

from airflow_chaos.history import Event
from airflow_chaos.runner.clock import Clock


class Recorder:
    def __init__(self) -> None:
        self.clock = Clock()
        self.events: list[Event] = []
        self._changed = asyncio.Event()

    def record(self, event: Event) -> None:
        self.events.append(event.model_copy(update={"t": self.clock.now(), "wall": event.wall or time.time()}))
        self.notify()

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

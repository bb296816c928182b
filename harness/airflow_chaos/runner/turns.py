"""Who may run when."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from filelock import AsyncFileLock

from airflow_chaos.stack.cache import cache_folder


class Turns:
    """Up to `jobs` scenarios at once, of which one may use shared state. One that runs alone takes every place."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._places = asyncio.Semaphore(jobs)
        self._door = asyncio.Lock()
        self._shared = asyncio.Lock()

    @asynccontextmanager
    async def take(self, serial: bool, alone: bool) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            if serial:
                await held.enter_async_context(self._shared)
                # A fixed path under /tmp is shared with other harnesses on this machine too.
                await held.enter_async_context(AsyncFileLock(cache_folder() / "shared-files.lock"))
            async with self._door:
                for _ in range(self._jobs if alone else 1):
                    await held.enter_async_context(self._places)
            yield

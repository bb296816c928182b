"""The relay between Toxiproxy and Postgres that records commits and holds a connection at an exact point."""

import asyncio
from collections.abc import Callable, Coroutine
from pathlib import Path

from airflow_chaos.gate import Gate
from airflow_chaos.history import Try
from airflow_chaos.warehouse.commits import CommitLog
from airflow_chaos.warehouse.relay import Relay, Shared


class Tap:
    """`identify` turns a client's password into its try. `on_quiet` is called whenever a connection has ended."""

    def __init__(
        self, socket: Path, user: str, gate: Gate, identify: Callable[[str], Try | None], on_quiet: Callable[[], None]
    ) -> None:
        self._log = CommitLog(gate.record)
        self._shared = Shared(socket, user, gate, identify, self._log, self._spawn, self._ended)
        self._on_quiet = on_quiet
        self._relays: set[Relay] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._listener: asyncio.Server | None = None

    async def start(self) -> int:
        """Listens on 127.0.0.1, and returns the port."""
        self._listener = await asyncio.get_running_loop().create_server(self._accept, "127.0.0.1", 0)
        return int(self._listener.sockets[0].getsockname()[1])

    async def close(self) -> None:
        if self._listener:
            self._listener.close()
        for relay in list(self._relays):
            relay.abort()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.sleep(0)  # aborted sockets close on the loop's next turn
        self.flush()

    @property
    def busy(self) -> bool:
        """Postgres is at work on a message, perhaps for a client that has gone."""
        return any(relay.busy for relay in self._relays)

    def connected(self) -> set[Try]:
        """The tries that have a connection open."""
        return {relay.by for relay in self._relays if relay.by and relay.client.transport}

    def flush(self) -> None:
        """Records the commits that are still being grouped."""
        self._log.flush_all()

    def _accept(self) -> asyncio.Protocol:
        relay = Relay(self._shared)
        self._relays.add(relay)
        return relay.client

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _ended(self, relay: Relay) -> None:
        if relay in self._relays:
            self._relays.remove(relay)
            self._on_quiet()

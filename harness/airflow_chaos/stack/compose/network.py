"""The loopback interface that a stack's containers share, as the harness reaches it.

One container hands out sockets of that network over a Unix socket, so no port is published and no route is needed.
"""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

from airflow_chaos.errors import StackError
from airflow_chaos.stack.ports import HOST
from airflow_chaos.stack.toxiproxy import Toxiproxy, ToxiproxyLink

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_PATIENCE = 60


class Network:
    def __init__(self, dispenser: Path) -> None:
        self.dispenser = dispenser
        self._servers: list[asyncio.Server] = []

    def _socket_inside(self) -> socket.socket:
        with socket.socket(socket.AF_UNIX) as line:
            line.settimeout(_PATIENCE)
            line.connect(str(self.dispenser))
            descriptors = socket.recv_fds(line, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]
        if not descriptors:
            raise ConnectionResetError("the stack's network container gave no socket")
        inside = socket.socket(fileno=descriptors[0])
        inside.setblocking(False)
        return inside

    async def connect(self, port: int) -> Streams:
        inside = await asyncio.to_thread(self._socket_inside)
        try:
            await asyncio.get_running_loop().sock_connect(inside, (HOST, port))
        except BaseException:
            inside.close()
            raise
        return await asyncio.open_connection(sock=inside)

    async def bring_out(self, port: int) -> None:
        """That port of this machine's loopback leads to the same port inside."""
        try:
            self._servers.append(await asyncio.start_server(_relay_to(lambda: self.connect(port)), HOST, port))
        except OSError as error:
            raise StackError(f"The stack's port {port} is taken: {error}. Run `airflow-chaos down`.") from None

    async def carry_in(self, port: int) -> asyncio.Server:
        """The other way round."""
        inside = await asyncio.to_thread(self._socket_inside)
        inside.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        inside.bind((HOST, port))
        return await asyncio.start_server(_relay_to(lambda: asyncio.open_connection(HOST, port)), sock=inside)

    def close(self) -> None:
        for server in self._servers:
            server.close()


def _relay_to(
    connect: Callable[[], Awaitable[Streams]],
) -> Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]:
    async def relay(from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(client):
            from_server, server = await connect()
            await asyncio.gather(_copy(from_client, server), _copy(from_server, client))

    return relay


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    """As in Toxiproxy, the end of either direction ends both."""
    with contextlib.suppress(OSError), contextlib.closing(target):
        while (data := await source.read(1 << 16)) and not target.is_closing():
            target.write(data)
            await target.drain()


class ToxiproxyInside(Toxiproxy):
    """Its upstreams are the harness's own relays, but for those that listen inside."""

    def __init__(self, port: int, network: Network, inside: Collection[int]) -> None:
        super().__init__(port)
        self._network, self._inside = network, inside

    async def link(self, upstream: int, resettable: bool = False) -> ToxiproxyLink:
        link = await super().link(upstream, resettable)
        if upstream not in self._inside:
            link.on_close.append((await self._network.carry_in(upstream)).close)
        return link

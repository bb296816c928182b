"""`drop`, `reset` and `hang` for a machine where no Toxiproxy can be had."""

import asyncio
import contextlib
import errno
import socket
import struct

from airflow_chaos.scenario.model import Fault
from airflow_chaos.stack.ports import HOST, Port, port_taken

KINDS = ("drop", "reset", "hang")


class BuiltInProxy:
    async def link(self, upstream: int, resettable: bool = False) -> "BuiltInLink":
        link = BuiltInLink(upstream)
        await link.listen()
        return link


class BuiltInLink:
    def __init__(self, upstream: int) -> None:
        self._upstream = upstream
        self._reserved = Port()
        self.port = self._reserved.number
        self._server: asyncio.Server | None = None
        self._clients: set[asyncio.StreamWriter] = set()
        self._faults: dict[str, str] = {}

    async def listen(self) -> None:
        if self._server is None and "drop" not in self._faults.values():
            try:
                self._server = await asyncio.start_server(self._relay, HOST, self.port)
            except OSError as error:
                raise port_taken(self.port) if error.errno == errno.EADDRINUSE else error from None

    async def add(self, name: str, fault: Fault) -> None:
        self._faults[name] = fault.kind
        if fault.kind == "drop":
            self._stop_listening()
        if fault.kind != "hang":
            self._cut()

    async def remove(self, name: str) -> None:
        if self._faults.pop(name) == "hang":  # bytes were lost, so these conversations cannot go on
            self._cut()
        await self.listen()

    async def close(self) -> None:
        self._stop_listening()
        self._cut()
        self._reserved.release()

    def _stop_listening(self) -> None:
        if self._server:
            self._server.close()
        self._server = None

    def _cut(self) -> None:
        for client in self._clients:
            if "reset" in self._faults.values() and not client.is_closing():
                # Closing with no time to linger sends RST.
                client.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.transport.abort()

    async def _relay(self, from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        self._clients.add(client)
        try:
            if {"drop", "reset"} & set(self._faults.values()):
                self._cut()
                return
            with contextlib.suppress(OSError):
                from_server, server = await asyncio.open_connection(HOST, self._upstream)
                await asyncio.gather(self._pump(from_client, server), self._pump(from_server, client))
        finally:
            self._clients.discard(client)
            client.close()

    async def _pump(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while (data := await source.read(1 << 16)) and not sink.is_closing():
                if "hang" not in self._faults.values():
                    sink.write(data)
                    await sink.drain()

"""One client's two sockets: logging in, moving bytes with back-pressure, and holding them at a point."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from airflow_chaos.gate import Gate, Hit, Release
from airflow_chaos.history import Connected, Try
from airflow_chaos.scenario.model import Point
from airflow_chaos.warehouse import frames
from airflow_chaos.warehouse.commits import CommitLog
from airflow_chaos.warehouse.conversation import TARGET, Conversation, Need

_CANCEL, _SSL, _GSS = ((80877102 + offset).to_bytes(4) for offset in range(3))
_LONGEST_GREETING = 10_000  # Postgres's own limit. The start of a TLS hello reads as far more.
_ASK_FOR_PASSWORD = frames.message(ord("R"), (3).to_bytes(4))
_UNKNOWN_PASSWORD = frames.fatal(
    "28P01", "airflow-chaos gave this password to no task. Take the password from the task's Airflow connection."
)
_MOST_BACKLOG = 1 << 20
# Toxiproxy cannot change a link that is blocked on writing, so keep reading while a fault is put in place.
_MOST_BACKLOG_WHILE_HELD = 128 << 20


@dataclass(frozen=True)
class Shared:
    """What all the connections of one tap have in common."""

    socket: Path
    user: str
    gate: Gate
    identify: Callable[[str], Try | None]
    log: CommitLog
    spawn: Callable[[Coroutine[None, None, None]], None]
    on_end: Callable[["Relay"], None]


class Side(asyncio.Protocol):
    def __init__(self, on_data: Callable[[bytes], None], on_change: Callable[[], None]) -> None:
        self.transport: asyncio.Transport | None = None  # None before it connects and after it has gone
        self.full = False
        self.on_data = on_data
        self._on_change = on_change
        self._reading = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._on_change()

    def data_received(self, data: bytes) -> None:
        self.on_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.transport, self.full = None, False
        self._on_change()

    def pause_writing(self) -> None:
        self.full = True

    def resume_writing(self) -> None:
        self.full = False
        self._on_change()

    def write(self, data: bytes) -> None:
        if data and self.transport and not self.transport.is_closing():
            self.transport.write(data)

    def read_if(self, wanted: bool) -> None:
        if wanted != self._reading and self.transport and not self.transport.is_closing():
            self._reading = wanted
            (self.transport.resume_reading if wanted else self.transport.pause_reading)()

    def close(self) -> None:
        if self.transport:
            self.transport.close()


class Relay:
    def __init__(self, shared: Shared) -> None:
        self.by: Try | None = None
        self.client = Side(self._greeted, self._client_changed)
        self._server = Side(self._from_server, self._server_changed)
        self._shared = shared
        self._greeting = asyncio.StreamReader()
        self._conversation: Conversation | None = None
        self._need: Need | Hit = Need.SERVER
        self._accepted = False
        self._held = False
        self._muted = False
        self._hung_up = False  # on the server, which may still be at work

    @property
    def busy(self) -> bool:
        if not self._server.transport:
            return False
        if not self.client.transport or self._hung_up:
            return True
        waiting = self._conversation and self._conversation.exchange.pending
        return bool(waiting) and not (self._held or self._muted)

    def abort(self) -> None:
        self._muted = True
        for side in (self.client, self._server):
            if side.transport:
                side.transport.abort()

    def _greeted(self, data: bytes) -> None:
        if not self._muted:
            self._greeting.feed_data(data)

    async def _open(self) -> None:
        try:
            with suppress(OSError, asyncio.IncompleteReadError, frames.ProtocolError):
                await self._log_in()
        finally:
            if not (self._conversation or self._muted):
                self.client.close()

    async def _log_in(self) -> None:
        shared = self._shared
        while (startup := await self._read_packet()) in (_SSL, _GSS):
            self.client.write(b"N")
        if startup.startswith(_CANCEL):
            await self._relay_cancel(startup)
            return
        self.client.write(_ASK_FOR_PASSWORD)
        await self._greeting.readexactly(1)
        self.by = by = shared.identify((await self._read_packet()).rstrip(b"\0").decode(errors="replace"))
        if by is None:
            self.client.write(_UNKNOWN_PASSWORD)
            return
        shared.gate.contacted(TARGET, by)
        shared.gate.record(Connected(of=by))
        if self._wants("connect") and not await self._passes(Hit(TARGET, "connect", by)):
            return
        await asyncio.get_running_loop().create_unix_connection(lambda: self._server, str(shared.socket))
        if not (self.client.transport and self._server.transport):
            self._server.close()
            return
        self._server.write(frames.startup_as(shared.user, startup))
        self._conversation = Conversation(by, self._wants, shared.log)
        self._steps = self._conversation.steps()
        self.client.on_data = self._from_client
        self._greeting.feed_eof()
        self._from_client(await self._greeting.read())

    async def _read_packet(self) -> bytes:
        length = int.from_bytes(await self._greeting.readexactly(4))
        if not 4 <= length <= _LONGEST_GREETING:
            raise frames.ProtocolError(f"a greeting claims a length of {length}")
        return await self._greeting.readexactly(length - 4)

    async def _relay_cancel(self, request: bytes) -> None:
        reader, writer = await asyncio.open_unix_connection(self._shared.socket)
        try:
            writer.write(frames.startup_packet(request))
            await reader.read()  # the client takes our closing to mean that Postgres has acted
        finally:
            writer.close()

    def _wants(self, point: Point) -> bool:
        return bool(self.by and self.client.transport and self._shared.gate.wants(TARGET, point, self.by))

    async def _passes(self, hit: Hit) -> bool:
        self._shared.log.flush_in_order()
        release = Release.CLOSE
        try:
            release = await self._shared.gate.reached(hit)
        finally:
            self._held = False
            self._muted |= release is not Release.PASS
            if release is Release.CLOSE:
                self.client.close()
        return not self._muted

    async def _hold(self, hit: Hit) -> None:
        await self._passes(hit)
        self._advance()

    def _from_client(self, data: bytes) -> None:
        if self._conversation and not self._muted:
            try:
                self._conversation.receive(data)
            except frames.ProtocolError:
                self._muted = True
                self.client.close()
            self._advance()

    def _from_server(self, data: bytes) -> None:
        if self._conversation and not self._muted:
            self._conversation.exchange.receive(data)
            self._advance()

    def _advance(self) -> None:
        conversation, client, server = self._conversation, self.client, self._server
        if conversation is None:
            return
        if not (self._muted or self._held):
            exchange = conversation.exchange
            self._need = need = next(self._steps)
            if exchange.to_server:
                if not self._hung_up:
                    server.write(b"".join(exchange.to_server))
                exchange.to_server.clear()
            client.write(exchange.take_replies())
            if isinstance(need, Hit):
                self._held = True
                self._shared.spawn(self._hold(need))
        # What a client sent before it went still runs, as it would with no tap.
        if not client.transport and (self._muted or self._need is Need.CLIENT):
            self._hang_up()
        room = _MOST_BACKLOG_WHILE_HELD if self._held else _MOST_BACKLOG
        client.read_if(self._muted or (conversation.backlog < room and not server.full))
        server.read_if(self._muted or not client.full)

    def _hang_up(self) -> None:
        if self._server.transport and not self._hung_up:
            self._hung_up = True
            with suppress(OSError):
                self._server.transport.write_eof()

    def _client_changed(self) -> None:
        if not self._accepted:
            self._accepted = True
            self._shared.spawn(self._open())
        if not self.client.transport:
            self._greeting.feed_eof()
            self._muted |= self._held
        self._advance()
        self._end_if_closed()

    def _server_changed(self) -> None:
        if not self._server.transport:
            if self._conversation and not (self._held or self._muted):
                self._conversation.exchange.withholding = False  # its last words say why it closed
                self.client.write(self._conversation.exchange.take_replies())
            self._muted = True
            self.client.close()
        self._advance()
        self._end_if_closed()

    def _end_if_closed(self) -> None:
        if self.client.transport:
            return
        if self.by:
            self._shared.log.flush(self.by)
        if not self._server.transport:
            self._shared.on_end(self)

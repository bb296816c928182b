"""What every service does: learns which try is calling, stops at the cut points, and records each request."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from aiohttp import web
from multidict import CIMultiDict

from airflow_chaos.gate import Gate, Hit, Release
from airflow_chaos.history import Requested, Try
from airflow_chaos.scenario.model import Point
from airflow_chaos.scenario.project import Service
from airflow_chaos.services.messages import Reply, Request
from airflow_chaos.stack.ports import HOST
from airflow_chaos.warehouse.aliases import replace_aliases

_GREETING = b"CHAOS "  # the guard begins a connection with this, the try's password and a line end
_CREDENTIAL = re.compile(r"Credential=([^/]+)/|^\w+ (\S+)$")  # an AWS signature, or a token
_BODY_SHOWN = 300


@dataclass(frozen=True)
class Lane:
    gate: Gate
    identify: Callable[[str | None], Try | None]  # by password; given None, the only running try
    in_callback: Callable[[Try], bool]
    aliases: Mapping[str, str]  # run id: placeholder
    spoil: Callable[[Exception], None]  # for a failure of the service's own, which must not pass for the DAG's


class _Cut(Exception):
    """A fault has taken the connection."""


class _Caller(asyncio.Protocol):
    """One connection. It takes off the guard's greeting, and gives the rest to aiohttp."""

    def __init__(self, service: "RecordingService", http: asyncio.Protocol) -> None:
        self.by: Try | None = None
        self.password: str | None = None
        self.arrival: asyncio.Task[Release] | None = None  # its stop at `connect`
        self.gone = asyncio.Event()
        self._service, self._http = service, http
        self._first_bytes: bytes | None = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._service.callers[transport] = self
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._first_bytes is not None:
            data = self._first_bytes = self._first_bytes + data
            if _GREETING.startswith(data[: len(_GREETING)]):
                line, ended, data = data.partition(b"\r\n")
                if not ended:
                    return
                self._service.greet(self, line.removeprefix(_GREETING).decode("latin-1"))
            self._first_bytes = None
        if data:
            self._http.data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        del self._service.callers[self.transport]
        self.gone.set()
        self._http.connection_lost(error)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()


class RecordingService(ABC):
    def __init__(self, name: str, settings: Service, lane: Lane) -> None:
        self.name, self.settings, self.lane = name, settings, lane
        self.error_status: int | None = None  # while set, it is the answer to everything
        self.callers: dict[asyncio.BaseTransport, _Caller] = {}
        self._listener: asyncio.Server | None = None
        self._work: set[asyncio.Task[Any]] = set()

    @abstractmethod
    def connection(self, port: int, password: str) -> dict[str, Any]:
        """The fields of the Airflow connection that leads here through `port`."""

    def environment(self, port: int, password: str) -> dict[str, str]:
        return {}

    @abstractmethod
    def would_change(self, request: Request) -> bool: ...

    @abstractmethod
    async def perform(self, request: Request) -> tuple[Reply, bool]:
        """The reply, and whether the request took effect."""

    @abstractmethod
    def may_repeat(self, request: Request) -> bool: ...

    def error(self, status: int, message: str) -> Reply:
        return Reply.of_json(status, {"error": message})

    async def start(self) -> int:
        http = web.Server(self._handle, access_log=None, auto_decompress=False, max_line_size=1 << 16)
        self._listener = await asyncio.get_running_loop().create_server(lambda: _Caller(self, http()), HOST, 0)
        return int(self._listener.sockets[0].getsockname()[1])

    async def close(self) -> None:
        if self._listener:
            self._listener.close()
        callers = list(self.callers.values())
        for caller in callers:
            caller.transport.abort()
        for task in self._work:
            task.cancel()
        await asyncio.gather(*self._work, *(caller.gone.wait() for caller in callers), return_exceptions=True)

    def connected(self) -> set[Try]:
        return {caller.by for caller in self.callers.values() if caller.by}

    def greet(self, caller: _Caller, password: str | None) -> None:
        caller.password, caller.by = password, self.lane.identify(password)
        if caller.by:
            self.lane.gate.contacted(self.name, caller.by)
        caller.arrival = asyncio.create_task(self._stop_at("connect", caller))
        self._track(caller.arrival)

    def _track(self, task: asyncio.Task[Any]) -> None:
        self._work.add(task)
        task.add_done_callback(self._work.discard)

    async def _stop_at(self, point: Point, caller: _Caller, statement: str = "") -> Release:
        if caller.by is None or not self.lane.gate.wants(self.name, point, caller.by):
            return Release.PASS
        release = await self.lane.gate.reached(Hit(self.name, point, caller.by, statement))
        if release is Release.CLOSE:
            caller.transport.close()
        return release

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        caller = self.callers.get(incoming.transport) if incoming.transport else None
        if caller is None:
            return web.Response()
        self._track(cast(asyncio.Task[None], asyncio.current_task()))
        try:
            reply = await self._answer(caller, await self._receive(caller, incoming))
        except (_Cut, ConnectionError):
            await caller.gone.wait()
            return web.Response()  # there is nobody left to hear it
        except Exception as error:
            self.lane.spoil(error)
            reply = self.error(500, "airflow-chaos could not answer")
        return web.Response(status=reply.status, body=reply.body or None, headers=reply.headers)

    async def _receive(self, caller: _Caller, incoming: web.BaseRequest) -> Request:
        if caller.arrival is None:
            credential = _CREDENTIAL.search(incoming.headers.get("Authorization", ""))
            password = credential and (credential[1] or credential[2])
            self.greet(caller, password if password and self.lane.identify(password) else None)
        assert caller.arrival is not None
        _go_on(await caller.arrival)
        if incoming.headers.get("Expect", "").lower() == "100-continue":
            caller.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return Request(incoming.method, incoming.raw_path, CIMultiDict(incoming.headers), await incoming.content.read())

    async def _answer(self, caller: _Caller, request: Request) -> Reply:
        if caller.by is None and self.would_change(request) and not self.may_repeat(request):
            # An effect that no history holds could be repeated unseen.
            return self.error(400, "airflow-chaos cannot tell which task sent this. Send it from Python, curl or wget.")
        statement = f"{request.method} {replace_aliases(request.path, self.lane.aliases)}"
        if self.error_status is None and self.would_change(request):
            _go_on(await self._stop_at("before_request", caller, statement))
        fault = self._fault_reply(caller)
        reply, took_effect = (fault, False) if fault else await self.perform(request)
        self._record(caller, request, reply, took_effect)
        if not took_effect:
            return reply
        _go_on(await self._stop_at("after_request", caller, statement))
        return self._fault_reply(caller) or reply  # an error that lands here is a gateway's: the work is done

    def _fault_reply(self, caller: _Caller) -> Reply | None:
        if self.error_status is None:
            return None
        if caller.by:
            self.lane.gate.contacted(self.name, caller.by)
        return self.error(self.error_status, "airflow-chaos is injecting this error")

    def _record(self, caller: _Caller, request: Request, reply: Reply, took_effect: bool) -> None:
        if caller.by is None:
            return
        # Each try has a password of its own, which a DAG may send as its API key.
        placeholders = {**self.lane.aliases, **({caller.password: "<password>"} if caller.password else {})}
        event = Requested(
            of=caller.by,
            service=self.name,
            method=request.method,
            path=replace_aliases(request.path, placeholders),
            body=replace_aliases(request.body[: 4 * _BODY_SHOWN].decode(errors="replace"), placeholders)[:_BODY_SHOWN],
            fingerprint=request.fingerprint(placeholders),
            status=reply.status,
            took_effect=took_effect,
            exempt=self.may_repeat(request) or self.lane.in_callback(caller.by),
        )
        self.lane.gate.record(event)


def _go_on(release: Release) -> None:
    if release is not Release.PASS:
        raise _Cut

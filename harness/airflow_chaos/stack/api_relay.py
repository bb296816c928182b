"""Sits in front of the execution API, so that a fault can land between a task's report and the reply to it."""

import asyncio
import contextlib
import re
from collections.abc import Callable

from airflow_chaos.gate import Gate, Hit, Release
from airflow_chaos.history import Try
from airflow_chaos.scenario.model import Point
from airflow_chaos.stack.ports import HOST

TARGET = "execution-api"
_REPORT = re.compile(rb"(P[A-Z]+ \S*/task-instances/([0-9a-f-]{36})/(?!heartbeat)\S*) ")
_LENGTH = re.compile(rb"(?im)^content-length: *(\d+)")


class ApiRelay:
    """Workers send one request at a time, each with its length, so replies need no parsing."""

    def __init__(self, upstream: int) -> None:
        self._upstream = upstream
        self.gate: Gate | None = None
        self.identify: Callable[[str], Try | None] = lambda task_instance_id: None

    async def start(self) -> int:
        self._server = await asyncio.start_server(self._relay, HOST, 0)
        return int(self._server.sockets[0].getsockname()[1])

    def close(self) -> None:
        self._server.close()

    async def _relay(self, from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        unanswered: list[tuple[Try, str]] = []
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError), contextlib.closing(client):
            from_server, server = await asyncio.open_connection(HOST, self._upstream)
            replies = asyncio.create_task(self._replies(from_server, client, unanswered))
            try:
                while True:
                    head = await from_client.readuntil(b"\r\n\r\n")
                    body = await from_client.readexactly(int(length[1]) if (length := _LENGTH.search(head)) else 0)
                    if (report := _REPORT.match(head)) and (by := self.identify(report[2].decode())):
                        unanswered[:] = [(by, (report[1] + b" " + body[:500]).decode(errors="replace"))]
                        if not await self._passes("before_request", *unanswered[0], client):
                            continue
                    server.write(head + body)
            finally:
                replies.cancel()
                server.close()

    async def _replies(
        self, source: asyncio.StreamReader, client: asyncio.StreamWriter, unanswered: list[tuple[Try, str]]
    ) -> None:
        muted = False
        with contextlib.suppress(OSError), contextlib.closing(client):
            while data := await source.read(1 << 16):
                muted = muted or (
                    bool(unanswered) and not await self._passes("after_request", *unanswered.pop(), client)
                )
                if not muted and not client.is_closing():
                    client.write(data)

    async def _passes(self, point: Point, by: Try, request: str, client: asyncio.StreamWriter) -> bool:
        if self.gate is None or not self.gate.wants(TARGET, point, by):
            return True
        # Shielded, since the fault that lands here may end this very connection.
        release = await asyncio.shield(self.gate.reached(Hit(TARGET, point, by, request)))
        if release is Release.CLOSE:
            client.close()
        return release is Release.PASS

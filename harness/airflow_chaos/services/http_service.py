"""An HTTP API: canned replies, the user's own stub, or a REST store."""

import asyncio
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any

from airflow_chaos.scenario.project import Route, Service
from airflow_chaos.services.messages import Reply, Request, Upstream
from airflow_chaos.services.recording import Lane, RecordingService
from airflow_chaos.services.store import Store
from airflow_chaos.stack.ports import HOST

_Key = tuple[str, str, str]  # method, path, Idempotency-Key


class HttpService(RecordingService):
    def __init__(self, name: str, settings: Service, lane: Lane) -> None:
        super().__init__(name, settings, lane)
        self._store = Store()
        self._upstream: Upstream | None = None
        self._first_replies: dict[_Key, Reply] = {}
        self._turns: defaultdict[_Key, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._last_changes: dict[str, str] = {}  # path: fingerprint, where the state is not ours to see

    def connection(self, port: int, password: str) -> dict[str, Any]:
        # With no login, HttpHook leaves the DAG's own Authorization header alone.
        return {"conn_type": "http", "schema": "http", "host": HOST, "port": port, "password": password}

    async def start(self) -> int:
        if self.settings.upstream:
            self._upstream = Upstream(self.settings.upstream)
        return await super().start()

    async def close(self) -> None:
        await super().close()
        if self._upstream:
            await self._upstream.close()

    def may_repeat(self, request: Request) -> bool:
        route = self._route(request)
        return route is not None and route.at_least_once

    def would_change(self, request: Request) -> bool:
        route, canned = self._route(request), self._canned(request)
        if request.is_read or (route and route.read_only) or _key(request) in self._first_replies:
            return False
        if canned is None and self._upstream is None:
            return self._store.would_change(request)
        if request.method in ("PUT", "DELETE") and self._last_changes.get(request.path) == request.fingerprint({}):
            return False
        return canned is None or canned.ok

    async def perform(self, request: Request) -> tuple[Reply, bool]:
        key = _key(request)
        if key is None:
            return await self._perform_afresh(request)
        async with self._turns[key]:
            if key in self._first_replies:
                return self._first_replies[key], False
            reply, took_effect = await self._perform_afresh(request)
            if took_effect:
                self._first_replies[key] = reply
            return reply, took_effect

    async def _perform_afresh(self, request: Request) -> tuple[Reply, bool]:
        changes = self.would_change(request)
        reply = self._canned(request)
        if reply is None:
            if self._upstream is None:
                return self._store.perform(request)
            reply = await self._upstream.send(request)
        if changes and reply.ok:
            self._last_changes[request.path] = request.fingerprint({})
        return reply, changes and reply.ok

    def _route(self, request: Request) -> Route | None:
        for route in self.settings.routes:
            if route.method in (None, request.method) and fnmatchcase(request.path, route.path):
                return route
        return None

    def _canned(self, request: Request) -> Reply | None:
        route = self._route(request)
        if route is None:
            return None
        # A route that only marks its requests leaves the reply to the stub or the store.
        marks = route.at_least_once if not route.read_only else bool(self._upstream)
        if marks and (route.status, route.body, route.headers) == (200, "", {}):
            return None
        return Reply(route.status, route.body.encode(), route.headers)


def _key(request: Request) -> _Key | None:
    key = request.headers.get("Idempotency-Key")
    return (request.method, request.path, key) if key else None

"""Whole requests and replies, and passing them on to another server."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from airflow_chaos.warehouse.aliases import replace_aliases

_HOP_HEADERS = {"connection", "keep-alive", "transfer-encoding", "expect", "host", "upgrade"}


@dataclass(frozen=True)
class Request:
    method: str
    target: str  # the path and query, as sent
    headers: CIMultiDict[str] = field(default_factory=CIMultiDict)
    body: bytes = b""

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def query(self) -> list[tuple[str, str]]:
        return parse_qsl(self.target.partition("?")[2], keep_blank_values=True)

    @property
    def is_read(self) -> bool:
        return self.method in ("GET", "HEAD", "OPTIONS")

    def content(self) -> Any:
        """The body's JSON value, its form fields, or else its text."""
        text = self.body.decode(errors="backslashreplace")
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            kind = self.headers.get("Content-Type", "")
        if "x-www-form-urlencoded" in kind and (fields := parse_qsl(text)):
            return {name: value if len(all_ := _values(fields, name)) == 1 else all_ for name, value in fields}
        boundary = re.search(r'boundary="?([^";]+)', kind)  # random, so it would set equal requests apart
        return text.replace(boundary[1], "boundary") if boundary else text

    def fingerprint(self, placeholders: Mapping[str, str]) -> str:
        """Headers are left out: they hold credentials, trace ids and per-try keys."""
        whole = json.dumps([self.method, self.path, sorted(self.query), self.content()], sort_keys=True)
        return hashlib.sha256(replace_aliases(whole, placeholders).encode()).hexdigest()[:16]


def _values(fields: list[tuple[str, str]], wanted: str) -> list[str]:
    return [value for name, value in fields if name == wanted]


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_json(cls, status: int, value: Any) -> "Reply":
        return cls(status, json.dumps(value).encode(), {"Content-Type": "application/json"})

    @property
    def ok(self) -> bool:
        return self.status < 400


class Upstream:
    """Another server, which is given requests as they came."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        self._url = url.rstrip("/")
        self._session = aiohttp.ClientSession(
            # With no idle connections, nothing is ever sent again because one had gone stale.
            connector=aiohttp.TCPConnector(force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        self._headers = headers or {}

    async def send(self, request: Request) -> Reply:
        url = URL(self._url + request.target, encoded=True)
        headers = _end_to_end(request.headers)
        headers.update(self._headers)
        try:
            async with self._session.request(
                request.method, url, headers=headers, data=request.body or None, allow_redirects=False
            ) as reply:
                return Reply(reply.status, await reply.read(), _end_to_end(reply.headers))
        except (aiohttp.ClientError, TimeoutError) as error:
            return Reply.of_json(502, {"error": f"airflow-chaos got no reply from {self._url}: {error}"})

    async def close(self) -> None:
        await self._session.close()


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in _HOP_HEADERS)

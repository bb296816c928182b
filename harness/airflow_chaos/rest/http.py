"""JSON over HTTP, with a deadline and errors that name the server."""

import json
from ssl import SSLContext
from typing import Any, Self

import aiohttp

from airflow_chaos.errors import StackError

DEADLINE = 120


class HttpError(StackError):
    def __init__(self, message: str, status: int | None = None, body: str = "") -> None:
        super().__init__(message)
        self.status, self.body = status, body

    @property
    def may_pass(self) -> bool:
        """Whether the server was down, rather than unwilling."""
        return self.status is None or self.status >= 500 or self.status == 429


class Http:
    def __init__(self, name: str, base: str, trust: SSLContext | None = None, deadline: float = DEADLINE) -> None:
        self._name, self._base, self._deadline = name, base, deadline
        # Idle connections are dropped before a server would drop them under a request.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(keepalive_timeout=1.5, ssl=trust or True),
            timeout=aiohttp.ClientTimeout(total=deadline),
        )
        self.headers: dict[str, str] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def call(self, method: str, path: str, body: object = None) -> Any:
        url = self._base + path
        try:  # a redirect would take a password to wherever it pointed
            async with self._session.request(
                method, url, json=body, headers=self.headers, allow_redirects=False
            ) as response:
                text = await response.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or f"nothing came within {self._deadline} s"
            raise HttpError(f"{self._name} did not answer {method} {path}: {cause}") from None
        if response.status >= 300:
            message = f"{self._name} answered {method} {path} with {response.status}: {text[:500]}"
            raise HttpError(message, response.status, text)
        return json.loads(text) if text and response.content_type == "application/json" else text

    async def answers(self, path: str) -> bool:
        try:
            await self.call("GET", path)
        except HttpError:
            return False
        return True

    async def close(self) -> None:
        await self._session.close()

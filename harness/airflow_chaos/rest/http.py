"""JSON over HTTP, with a deadline and errors that name the server."""

import json
from typing import Any

import aiohttp

from airflow_chaos.errors import StackError

DEADLINE = 120


class HttpError(StackError):
    def __init__(self, message: str, status: int | None = None, body: str = "") -> None:
        super().__init__(message)
        self.status, self.body = status, body


class Http:
    def __init__(self, name: str, base: str) -> None:
        self._name, self._base = name, base
        # Idle connections are dropped before a server would drop them under a request.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(keepalive_timeout=1.5), timeout=aiohttp.ClientTimeout(total=DEADLINE)
        )
        self.headers: dict[str, str] = {}

    async def call(self, method: str, path: str, body: object = None) -> Any:
        try:
            async with self._session.request(method, self._base + path, json=body, headers=self.headers) as response:
                text = await response.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or f"nothing came within {DEADLINE} s"
            raise HttpError(f"{self._name} did not answer {method} {path}: {cause}") from None
        if response.status >= 400:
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

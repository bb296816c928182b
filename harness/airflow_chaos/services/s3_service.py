"""S3, relayed to the lane's own account on moto."""

import asyncio
import contextlib
import hashlib
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from airflow_chaos.errors import StackError
from airflow_chaos.scenario.project import Service
from airflow_chaos.services.messages import Reply, Request, Upstream
from airflow_chaos.services.recording import Lane, RecordingService
from airflow_chaos.services.s3_backend import S3Backend
from airflow_chaos.stack.ports import HOST
from airflow_chaos.warehouse.aliases import replace_aliases

_REGION = "us-east-1"
_SECRET = "airflow-chaos"
_ERROR_CODES = {403: "AccessDenied", 429: "SlowDown", 503: "SlowDown"}
_LONGEST_NAME = 240  # bytes; file systems allow 255


class S3Service(RecordingService):
    """It needs moto only from its first request, so a DAG that never calls it pays nothing."""

    def __init__(self, name: str, settings: Service, lane: Lane, backend: S3Backend) -> None:
        super().__init__(name, settings, lane)
        self._backend = backend
        self._account: Upstream | None = None
        self._opening = asyncio.Lock()

    def connection(self, port: int, password: str) -> dict[str, Any]:
        extra = {"endpoint_url": f"http://{HOST}:{port}", "region_name": _REGION}
        return {"conn_type": "aws", "login": password, "password": _SECRET, "extra": extra}

    def environment(self, port: int, password: str) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
            "AWS_ACCESS_KEY_ID": password,  # it names the try, even from a client that the guard does not reach
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_DEFAULT_REGION": _REGION,
        }

    async def _open_account(self) -> Upstream:
        async with self._opening:
            if self._account is None:
                self._account = await self._backend.new_account()
                for bucket in self.settings.buckets:
                    await self._call("PUT", bucket)
            return self._account

    async def close(self) -> None:
        await super().close()
        if self._account:
            with contextlib.suppress(StackError):  # only to free moto's memory, and moto may have ended first
                for bucket in await self._buckets():
                    for key in await self._keys(bucket):
                        await self._call("DELETE", f"{bucket}/{key}")
            await self._account.close()
            self._account = None

    def may_repeat(self, request: Request) -> bool:
        return True  # S3 is judged by the objects that it ends up with

    def would_change(self, request: Request) -> bool:
        return not request.is_read and "select" not in dict(request.query)

    async def perform(self, request: Request) -> tuple[Reply, bool]:
        account = await self._open_account()
        if bucket := re.match(r"(.+)\.s3[.-]", request.headers.get("Host", "")):
            request = replace(request, target=f"/{bucket[1]}{request.target}")
        reply = await account.send(request)
        return reply, reply.ok and self.would_change(request)

    def error(self, status: int, message: str) -> Reply:
        body = f"<Error><Code>{_ERROR_CODES.get(status, 'InternalError')}</Code><Message>{message}</Message></Error>"
        return Reply(status, body.encode(), {"Content-Type": "application/xml"})

    async def download(self, folder: Path) -> dict[str, Path]:
        """Copies out every object. Returns the folder of each `s3://bucket`."""
        folders = {}
        for bucket in await self._buckets():
            root = folders[f"s3://{bucket}"] = folder / _file_name(bucket)
            root.mkdir(parents=True, exist_ok=True)
            paths = {key: PurePosixPath(*map(_file_name, key.split("/"))) for key in await self._keys(bucket)}
            parents = {parent for path in paths.values() for parent in path.parents}
            for key, path in paths.items():
                content = await self._call("GET", f"{bucket}/{key}")
                if content or not key.endswith("/"):  # otherwise it only marks a folder
                    file = root / (f"{path}%object" if path in parents else path)
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content)
        return folders

    async def abandoned_uploads(self) -> tuple[str, ...]:
        """The `s3://bucket/key` of each multipart upload that was neither completed nor aborted."""
        uploads = [
            replace_aliases(f"s3://{bucket}/{key}", self.lane.aliases)
            for bucket in await self._buckets()
            for key in _texts(await self._call("GET", bucket, "?uploads"), "Key")
        ]
        return tuple(sorted(uploads))

    async def _buckets(self) -> list[str]:
        return _texts(await self._call("GET", ""), "Name") if self._account else []

    async def _keys(self, bucket: str) -> list[str]:
        listing = await self._call("GET", bucket, f"?list-type=2&encoding-type=url&max-keys={2**31 - 1}")
        return [unquote(key) for key in _texts(listing, "Key")]

    async def _call(self, method: str, path: str, query: str = "") -> bytes:
        assert self._account is not None
        reply = await self._account.send(Request(method, f"/{quote(path)}{query}"))
        if not reply.ok:
            raise StackError(
                f"The S3 service `{self.name}` answered {method} /{path} with {reply.status}: "
                f"{reply.body[:300].decode(errors='replace')}\nCheck its `buckets`, and moto's log."
            )
        return reply.body


def _texts(xml: bytes, tag: str) -> list[str]:
    return [element.text or "" for element in ElementTree.fromstring(xml).iterfind(f".//{{*}}{tag}")]


def _file_name(part: str) -> str:
    """One part of a key, which a task chose, as a name that stays inside its folder."""
    if part in ("", ".", ".."):
        return f"%{part}"
    name = part.replace("\0", "%00").replace("/", "%2F")
    if len(name.encode()) > _LONGEST_NAME:
        return f"{hashlib.sha256(name.encode()).hexdigest()[:16]}%{name[-50:]}"
    return name

"""The one moto process that holds every lane's objects."""

import asyncio
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

from airflow_chaos.services.messages import Upstream
from airflow_chaos.stack.moto import moto_python
from airflow_chaos.stack.ports import HOST
from airflow_chaos.stack.processes import Process, wait_until

# moto checks no signature, but treats a request that has none as anonymous.
_SIGNATURE = "AWS4-HMAC-SHA256 Credential=chaos/20260101/us-east-1/s3/aws4_request, SignedHeaders=host, Signature=0"


class S3Backend:
    """Whoever gives it `spawn` also ends the process."""

    def __init__(self, spawn: Callable[[str, list[str]], Process]) -> None:
        self._spawn = spawn
        self._port: int | None = None
        self._starting = asyncio.Lock()
        self._accounts = itertools.count(1)

    async def new_account(self) -> Upstream:
        """A way to moto that sees no other account's buckets. The first call starts moto."""
        async with self._starting:
            if self._port is None:
                self._port = await self._launch()
        headers = {"x-moto-account-id": f"{next(self._accounts):012}", "Authorization": _SIGNATURE}
        return Upstream(f"http://{HOST}:{self._port}", headers)

    async def _launch(self) -> int:
        with tempfile.NamedTemporaryFile("r") as port_file:
            script = Path(__file__).with_name("moto_server.py")
            process = self._spawn("moto", [str(moto_python(lambda line: None)), "-I", str(script), port_file.name])

            async def has_port() -> bool:
                return Path(port_file.name).read_text().endswith("\n")

            await wait_until(has_port, "accept connections", process)
            return int(port_file.read())

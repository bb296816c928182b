"""The harness's side of agent/launcher.py: one process that has imported Airflow, and forks on request."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path

from airflow_chaos.errors import StackError
from airflow_chaos.stack.processes import Process, wait_until
from airflow_chaos.stack.run_folder import RunFolder
from airflow_chaos.stack.runtime import AGENT


class Launcher:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._socket = folder.private / "launcher.sock"
        self.process = folder.find("launcher")

    async def start(self, python: Path, env: dict[str, str], home: Path) -> None:
        self._socket.unlink(missing_ok=True)
        command = [str(python), "-m", f"{AGENT}.launcher", str(self._socket)]
        process = Process.spawn("Airflow", command, self._folder.logs / "launcher.log", env=env, cwd=home)
        self.process = self._folder.register("launcher", process)

        async def listens() -> bool:
            return self._socket.exists()

        await wait_until(listens, "start", process)

    async def fork(self, key: str, name: str, module: str, argv: Sequence[str], **options: object) -> Process:
        log = self._folder.logs / f"{key}.log"
        try:
            reader, writer = await asyncio.open_unix_connection(self._socket)
            writer.write(json.dumps({"module": module, "argv": argv, "log": str(log), **options}).encode() + b"\n")
            pid = int(await reader.readline())
            writer.close()
        except (OSError, ValueError):
            tail = self.process.log_tail() if self.process else ""
            raise StackError(f"Airflow could not be imported, or has exited.{tail}") from None
        return self._folder.register(key, Process(name, pid, log))

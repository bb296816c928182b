"""The harness's side of agent/launcher.py: one process that has imported Airflow, and forks on request."""

import asyncio
import hashlib
import json
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from airflow_chaos import agent
from airflow_chaos.errors import InputError, StackError
from airflow_chaos.stack.inspection import Inspection, Wanted
from airflow_chaos.stack.processes import Process, wait_until
from airflow_chaos.stack.run_folder import RunFolder

AGENT = "airflow_chaos_agent"


def install_agent(folder: Path) -> None:
    shutil.copytree(Path(agent.__file__).parent, folder / AGENT)
    (folder / "sitecustomize.py").write_text(f"import {AGENT}.boot\n\n{AGENT}.boot.install()\n")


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

    async def inspect(self, wanted: Wanted, kept: Path) -> Inspection:
        """Answers are kept in the given folder for as long as they hold."""
        question = wanted.model_dump_json()
        answer = kept / f"inspection-{hashlib.sha256(question.encode()).hexdigest()[:16]}.json"
        if answer.exists():
            earlier = Inspection.model_validate_json(answer.read_bytes())
            if time.time() < min(earlier.valid_until, default=0):
                return earlier
            answer.unlink()
        asked = answer.with_suffix(".question")
        asked.write_text(question, encoding="utf-8")
        key = answer.stem
        process = await self.fork(key, "The DAG parser", f"{AGENT}.inspector", ["inspect", str(asked), str(answer)])
        await process.ended()
        if not answer.exists():
            raise InputError(
                "There is an import error: parsing a DAG file ended Python's process. Keep calls such as os._exit "
                f"out of the top level of the last file named here.{process.log_tail()}"
            )
        return Inspection.model_validate_json(answer.read_bytes())

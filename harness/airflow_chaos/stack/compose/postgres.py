"""A Postgres server in a container. Its data and its socket stay in its folder, where the harness reaches them."""

import asyncio
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from airflow_chaos.stack.compose.containers import Containers
from airflow_chaos.stack.compose.definition import Service, bind, escaped
from airflow_chaos.stack.postgres import USER, Postgres, owner
from airflow_chaos.stack.processes import Process
from airflow_chaos.stack.run_folder import RunFolder


def extended(service: Service, command: Sequence[str | Path], env: Mapping[str, str], *mounts: Service) -> Service:
    theirs = {mount["target"] for mount in service["volumes"]}
    ours = {mount["target"]: mount for mount in mounts if mount["target"] not in theirs}
    return service | {
        "command": [escaped(str(word)) for word in command],
        "environment": service["environment"] | {name: escaped(value) for name, value in env.items()},
        "volumes": [*service["volumes"], *ours.values()],
        "healthcheck": {"disable": True},
    }


class PostgresContainer(Postgres):
    def __init__(
        self, containers: Containers, folder: RunFolder, key: str, port: int | None, settings: Sequence[str]
    ) -> None:
        super().__init__(Path(), folder.path / key, port, settings, lambda process: folder.register(key, process))
        self._containers, self._key = containers, key
        self._service = containers.definition.services["metadata-db" if port else "warehouse"]
        uid, gid = owner().get("user", os.geteuid()), owner().get("group", os.getegid())
        self._user = f"{uid}:{gid}"
        self._accounts = folder.compose / "passwd"  # initdb insists on knowing its user's name
        if not self._accounts.exists():
            self._accounts.write_text(f"root:x:0:0::/:/bin/sh\n{USER}:x:{self._user}::/:/bin/sh\n")
            self._accounts.chmod(0o644)

    def _described(self, command: Sequence[str | Path], env: Mapping[str, str], *reads: Path) -> Service:
        mounts = [bind(path, read_only=True) for path in reads]
        mounts += [bind(self.folder), bind(self._accounts, Path("/etc/passwd"), read_only=True)]
        return extended(self._service, command, {"PGDATA": str(self.data), **env}, *mounts) | {"user": self._user}

    def run(
        self, program: str, arguments: Sequence[str | Path], env: Mapping[str, str], reads: Sequence[Path] = ()
    ) -> subprocess.CompletedProcess[str]:
        described = self._described([program, *arguments], env, *reads)
        if reads:
            described |= {"user": f"{os.geteuid()}:{os.getegid()}", "working_dir": escaped(str(reads[0]))}
        return self._containers.run(described)

    async def _spawn(self, arguments: Sequence[str | Path]) -> Process:
        network = f"container:{self._containers.name_of('network')}" if self.port else "none"
        described = self._described(["postgres", *arguments], {"LC_ALL": "C"}) | {"network_mode": network}
        return await self._containers.start(self._key, "Postgres", described)

    async def discard(self) -> None:
        """A container's shared memory goes with it."""
        await self.crash()

    async def _signal(self, how: Callable[[], None]) -> None:
        await asyncio.to_thread(how)  # the engine takes its time, and other lanes are at work

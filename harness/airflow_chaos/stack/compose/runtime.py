"""Runs each of a stack's programs in a container.

Airflow's parts, its database, its broker and Toxiproxy share one network, as in a Kubernetes pod. So every address is
on loopback, and every path under the stack's folder is the same, just as in a native stack.
"""

import asyncio
import itertools
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_chaos.stack.compose.containers import Containers, uninterrupted
from airflow_chaos.stack.compose.definition import NETWORK_KEYS, Service, bind, escaped
from airflow_chaos.stack.compose.mounts import MountedFiles
from airflow_chaos.stack.compose.network import Network, Streams, ToxiproxyInside
from airflow_chaos.stack.compose.postgres import PostgresContainer, extended
from airflow_chaos.stack.ports import HOST
from airflow_chaos.stack.postgres import Postgres
from airflow_chaos.stack.processes import Process, wait_until
from airflow_chaos.stack.run_folder import RunFolder
from airflow_chaos.stack.runtime import Runtime
from airflow_chaos.stack.settings import INHERITED, Addresses
from airflow_chaos.stack.toxiproxy import Toxiproxy

if TYPE_CHECKING:
    from airflow_chaos.stack.compose.images import Images

INSIDE = Path(__file__).with_name("inside.py")
_TMP = Path("/tmp")
# Below Linux's own range, from which the harness picks the ports that it listens on inside.
_CLIENT_PORTS = {"net.ipv4.ip_local_port_range": "16384 32767"}


def as_this_user(service: Service, command: Sequence[str | Path], env: Mapping[str, str], *mounts: Service) -> Service:
    """So that the harness can read, signal and remove what it makes. Airflow's image takes any user of group 0."""
    # The entry point's own wait for the database would import Airflow once more.
    described = extended(service, command, {**env, "CONNECTION_CHECK_MAX_COUNT": "0"}, *mounts)
    return {key: value for key, value in described.items() if key not in NETWORK_KEYS} | {"user": f"{os.geteuid()}:0"}


class ComposeRuntime(Runtime):
    programs: "Images"

    def __init__(self, programs: "Images", folder: RunFolder) -> None:
        super().__init__(programs, folder)
        self._containers = Containers(folder, programs.definition)
        self._network = Network(folder.private / "network.sock")
        self._script = folder.private / "agent" / "airflow_chaos_container.py"
        self._tmp = folder.private / "containers-tmp"
        self._parts: dict[str, Process | None] = {}  # by service; None while it starts
        self.root = self.find("launcher")
        runs_tasks = self._service("worker" if programs.redis else "scheduler")
        binds = [mount for mount in runs_tasks["volumes"] if mount["type"] == "bind"]
        self._mounts = {_TMP: self._tmp} | {Path(mount["target"]): Path(mount["source"]) for mount in binds}
        folder.outside = MountedFiles(folder.private / "outside", self._mounts)

    def _service(self, name: str) -> Service:
        return self.programs.definition.services[name]

    def find(self, key: str) -> Process | None:
        return self._containers.find(key)

    def postgres(self, key: str, port: int | None = None, settings: Sequence[str] = ()) -> Postgres:
        return PostgresContainer(self._containers, self.folder, key, port, settings)

    def toxiproxy(self, port: int, addresses: Addresses) -> Toxiproxy:
        return ToxiproxyInside(port, self._network, (addresses.metadata, addresses.broker))

    async def open(self, *ports: int) -> None:
        for port in ports:
            await self._network.bring_out(port)
        if self.root:
            return
        shutil.copyfile(INSIDE, self._script)
        for target, source in {self.folder.private: self.folder.private, **self._mounts}.items():
            if target.is_relative_to(_TMP) and source.is_dir():  # or the engine would make it, as root
                (self._tmp / target.relative_to(_TMP)).mkdir(parents=True, exist_ok=True)
        scheduler, dispenser = self._service("scheduler"), self._network.dispenser
        command: list[str | Path] = ["python", self._script, "network", dispenser, self.folder.private / "shims"]
        described = as_this_user(scheduler, command, {}, bind(self.folder.private))
        described |= {key: scheduler[key] for key in NETWORK_KEYS if key in scheduler}
        described |= {"hostname": "airflow", "sysctls": _CLIENT_PORTS}
        self.root = await self._containers.start("network", "The stack's network", described)
        self.folder.register("launcher", self.root)
        await wait_until(lambda: asyncio.sleep(0, dispenser.exists()), "start", self.root)
        await self._containers.start_added()

    async def start_airflow(self, env: dict[str, str], home: Path) -> None:
        paths = self.programs.paths
        first = {"PATH": str(self.folder.private / "shims"), "PYTHONPATH": env["PYTHONPATH"]}
        env = {name: value for name, value in env.items() if name not in INHERITED}  # the image has its own
        env |= {name: f"{first[name]}:{paths[name]}".rstrip(":") for name in first}
        # On disk, since a later command may start parts of a warm stack.
        (self.folder.compose / "environment").write_text(json.dumps([env, str(home)]))

    async def fork(self, key: str, name: str, module: str, argv: Sequence[str], **options: object) -> Process:
        services = self.programs.definition.services
        kind = key if key in services else "api-server" if key == "standby" else "dag-processor"
        service = self._claim(key if key in services else "standby" if key == "standby" else "parser")
        request = self.folder.private / f"{service}.request"
        request.write_text(json.dumps({"module": module, "argv": argv, **options}))
        env, home = json.loads((self.folder.compose / "environment").read_bytes())
        mounts = bind(self._tmp, _TMP), bind(self.folder.private)
        described = as_this_user(services[kind], ["python", self._script, "part", request], env, *mounts)
        try:
            part = await self._start_beside(service, name, described | {"working_dir": escaped(home)})
        finally:
            del self._parts[service]
        self._parts[service] = part
        return self.folder.register(key, part)

    def _claim(self, wanted: str) -> str:
        """A service of about that name that is not running."""
        busy = {name for name, part in self._parts.items() if part is None or part.alive}
        names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
        free = next(name for name in names if name not in busy)
        self._parts[free] = None
        return free

    async def _start_beside(self, service: str, name: str, described: Service) -> Process:
        network = f"container:{self._containers.name_of('network')}"
        return await self._containers.start(service, name, described | {"network_mode": network})

    async def stop_airflow(self) -> None:
        parts = list(filter(None, self._parts.values()))
        for part in parts:
            part.kill_family()
        await asyncio.gather(*(part.ended() for part in parts))

    async def start_broker(self, configuration: Path) -> Process:
        folder = configuration.parent
        described = extended(self._service("broker"), ["redis-server", configuration], {}, bind(folder))
        user = f"{os.geteuid()}:{os.getegid()}"
        # The image's entry point would hand the folder to another user, if it started as root.
        own = {"user": user, "working_dir": escaped(str(folder)), "entrypoint": ["env"]}
        return await self._start_beside("broker", "The broker", described | own)

    async def start_toxiproxy(self, port: int) -> Process:
        described = extended(self._service("toxiproxy"), ["-host", HOST, "-port", str(port)], {"LOG_LEVEL": "error"})
        # It needs no files, but the harness must be able to end it.
        return await self._start_beside("toxiproxy", "Toxiproxy", described | {"user": str(os.geteuid())})

    async def connect(self, port: int) -> Streams:
        return await self._network.connect(port)

    async def run_airflow(self, arguments: Sequence[str], env: dict[str, str], server: Postgres) -> str | None:
        mounts = bind(server.folder), bind(Path(env["AIRFLOW_HOME"]))
        described = as_this_user(self._service("migrate"), ["airflow", *arguments], env, *mounts)
        done = await uninterrupted(lambda: self._containers.run(described))
        said = "\n".join((done.stdout + done.stderr).splitlines()[-15:])
        return f"in {described['image']}. The end of its log:\n{said}" if done.returncode else None

    def close(self) -> None:
        self._network.close()
        self._containers.close()

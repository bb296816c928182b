"""Airflow's own processes, its metadata database and its broker."""

import asyncio
import contextlib
import signal
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from airflow_chaos.errors import InputError
from airflow_chaos.rest.api import AirflowApi
from airflow_chaos.rest.database import AirflowDatabase
from airflow_chaos.stack.inspection import Inspection
from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.ports import HOST
from airflow_chaos.stack.postgres import USER, hand_over
from airflow_chaos.stack.processes import Process, wait_until
from airflow_chaos.stack.runtime import Programs, Runtime
from airflow_chaos.stack.settings import Addresses

_COMMANDS = {
    "scheduler": "scheduler --skip-serve-logs",  # the log servers would listen on every interface
    "api-server": "api-server",
    "dag-processor": "dag-processor",
    "triggerer": "triggerer --skip-serve-logs",
    "worker": "celery worker --skip-serve-logs --without-mingle --without-gossip",
}
_HOLD_USER_CODE = ("scheduler", "dag-processor", "triggerer", "worker")
_DEFAULT_POOL_SLOTS = 128


class Airflow:
    def __init__(self, runtime: Runtime, addresses: Addresses, password: str) -> None:
        self._runtime, self._folder, self._addresses, self._password = runtime, runtime.folder, addresses, password
        self.metadata = runtime.postgres("metadata-db", addresses.metadata, ("max_connections=500", "autovacuum=on"))
        self.metadata.process = runtime.find("metadata-db")
        self.parts = {name: process for name in (*_COMMANDS, "broker") if (process := runtime.find(name))}
        self.held: list[str] = []  # parts that faults keep down
        self._stopped: set[Process] = set()  # by a fault, so their end is no surprise
        self._standby: Process | None = None
        self._preload: tuple[str, ...] = ()
        self._starting = asyncio.Lock()
        self.speak_to(runtime.programs)

    def speak_to(self, programs: Programs) -> None:
        self._programs = self._runtime.programs = programs
        self.api = AirflowApi(f"http://{HOST}:{self._addresses.api}", programs.version[0], self._password)
        self.database = AirflowDatabase(self.metadata.dsn(), programs.version)

    async def start_metadata(self) -> None:
        await asyncio.to_thread(lambda: Mirror(self._programs.migrated_cluster).copy_to(self.metadata.data, hand_over))
        await self.metadata.start()
        await self.database.prepare(USER, self._password)

    async def ensure_part(self, name: str) -> Process:
        async with self._starting:
            if name not in self.parts:
                self.parts[name] = await self._start_part(name)
            return self.parts[name]

    async def _start_part(self, name: str) -> Process:
        if name == "broker":
            return await self._start_broker()
        if name == "api-server" and self._standby:
            process, self._standby = self._folder.register(name, self._standby), None
            process.signal(signal.SIGCONT)
            return process
        # Tasks are forks of this part, so what it has imported no task imports again.
        runs_tasks = name == ("worker" if self._programs.redis else "scheduler")
        return await self._fork(name, name, **({"preload": self._preload} if runs_tasks else {}))

    async def _fork(self, key: str, name: str, **options: object) -> Process:
        is_webserver = name == "api-server" and self._programs.version < (3,)
        argv = ["airflow", *("webserver" if is_webserver else _COMMANDS[name]).split()]
        # Their files stay out of Airflow's home, where any change is taken for a task's, and makes its DAG serial.
        if is_webserver or name == "worker":
            pid_file = self._folder.private / f"{name}.pid"
            pid_file.unlink(missing_ok=True)
            argv += ["--pid", str(pid_file)]
        if is_webserver:
            options["cwd"] = str(self._folder.private)
        return await self._runtime.fork(key, f"The {name}", "airflow.__main__", argv, **options)

    async def _start_broker(self) -> Process:
        folder, port = self._folder.private, self._addresses.broker
        (folder / "redis.conf").write_text(f"bind {HOST}\nport {port}\nrequirepass {self._password}\nsave 3600 1\n")
        process = await self._runtime.start_broker(folder / "redis.conf")

        async def listens() -> bool:
            with contextlib.suppress(OSError):
                (await self._runtime.connect(port))[1].close()
                return True
            return False

        await wait_until(listens, "listen", self._folder.register("broker", process))
        return process

    async def prepare_standby(self) -> None:
        """An API server that has done its imports, so that a short outage is not lengthened by seconds of start-up."""
        if self._standby is None and self._programs.version >= (3,):
            standby = await self._fork("standby", "api-server", preload=["airflow.api_fastapi.main"], standby=True)
            await wait_until(lambda: asyncio.sleep(0, standby.stopped), "prepare", standby)
            self._standby = standby

    async def end_parts(self, *names: str) -> None:
        processes = [process for name in names if (process := self.parts.pop(name, None))]
        for process in processes:
            process.kill_family()
        await asyncio.gather(*(process.ended() for process in processes))

    def take_down(self, name: str, grace: float | None) -> None:
        """As a container runtime does: SIGTERM, and after the grace period SIGKILL for all that is left."""
        self.held.append(name)
        process = self.parts[name]
        self._stopped.add(process)
        if grace is None:
            process.kill_family()
        else:
            process.signal(signal.SIGTERM)
            asyncio.get_running_loop().call_later(grace, process.kill_family)

    def dead_parts(self) -> dict[str, Process]:
        """Those that no fault has ended."""
        return {name: it for name, it in self.parts.items() if not it.alive and it not in self._stopped}

    async def supervise(self) -> None:
        """Restarts each part that has exited, unless a fault keeps it down."""
        async with self._starting:
            for name, process in list(self.parts.items()):
                if not process.alive and name not in self.held:
                    process.kill_leftovers()
                    self.parts[name] = await self._start_part(name)

    async def recover(self) -> None:
        """Returns once every part is back."""

        async def is_back() -> bool:
            await self.supervise()
            return self._stopped.isdisjoint(self.parts.values()) and await self.api.is_up()

        assert self._runtime.root
        await wait_until(is_back, "bring its parts back", self._runtime.root)

    async def serve(
        self, inspection: Inspection, dags: Collection[str], since: datetime, pools: Mapping[str, int]
    ) -> None:
        """Returns once these DAGs, as they have been since that time, can be triggered."""
        self._preload = inspection.preload
        processor = await self.ensure_part("dag-processor")
        for name in ("broker", "worker", "scheduler") if self._programs.redis else ("scheduler",):
            await self.ensure_part(name)
        # A pool that nobody made would keep its tasks waiting for ever.
        named = {task.pool for dag in dags for task in inspection.dags[dag].tasks.values()} - {"default_pool"}
        await self.database.set_pools(dict.fromkeys(named, _DEFAULT_POOL_SLOTS) | dict(pools))

        async def registered() -> bool:
            missing = set(dags) - await self.database.parsed_since(since)
            for file, error in (await self.database.import_errors(since)).items() if missing else ():
                if any(file.endswith(inspection.dags[dag].file) for dag in missing):
                    raise InputError(f"There is an import error in {file}:\n{error.strip()}")
            return not missing

        await wait_until(registered, "register the DAGs", processor)
        await wait_until(self.api.is_up, "answer", await self.ensure_part("api-server"))

    async def forget_code(self) -> datetime:
        """Ends the parts that hold the user's code, and returns the time from which parses count."""
        await self.end_parts(*_HOLD_USER_CODE)
        return datetime.now(UTC)

    async def stop(self) -> None:
        """Ends every process that has read Airflow's configuration."""
        async with self._starting:
            self._standby = None
            await self.end_parts(*_COMMANDS)
            await self._runtime.stop_airflow()

    async def close(self) -> None:
        await self.api.http.close()
        await self.database.close()

"""Airflow's own processes and its metadata database."""

import asyncio
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from airflow_chaos.errors import InputError
from airflow_chaos.rest.api import AirflowApi
from airflow_chaos.rest.database import AirflowDatabase
from airflow_chaos.stack.inspection import Inspection
from airflow_chaos.stack.launcher import Launcher
from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.ports import HOST
from airflow_chaos.stack.postgres import USER, Postgres, hand_over
from airflow_chaos.stack.processes import Process, wait_until
from airflow_chaos.stack.provision import Programs
from airflow_chaos.stack.run_folder import RunFolder
from airflow_chaos.stack.settings import Addresses

_COMMANDS = {
    "scheduler": "scheduler --skip-serve-logs",  # the log servers would listen on every interface
    "api-server": "api-server",
    "dag-processor": "dag-processor",
    "triggerer": "triggerer --skip-serve-logs",
}
_DEFAULT_POOL_SLOTS = 128


class Airflow:
    def __init__(self, folder: RunFolder, programs: Programs, addresses: Addresses, password: str) -> None:
        self._programs, self._password = programs, password
        self.launcher = Launcher(folder)
        self.metadata = Postgres(
            programs.postgres,
            folder.path / "metadata",
            addresses.metadata,
            ("max_connections=500", "synchronous_commit=on", "autovacuum=on"),
            on_start=lambda process: folder.register("metadata-db", process),
        )
        self.metadata.process = folder.find("metadata-db")
        self.api = AirflowApi(f"http://{HOST}:{addresses.api}", programs.version[0], password)
        self.database = AirflowDatabase(self.metadata.dsn(), programs.version)
        self.parts = {name: process for name in _COMMANDS if (process := folder.find(name))}
        self._preload: tuple[str, ...] = ()
        self._starting = asyncio.Lock()

    async def start_metadata(self) -> None:
        await asyncio.to_thread(lambda: Mirror(self._programs.migrated_cluster).copy_to(self.metadata.data, hand_over))
        await self.metadata.start()
        await self.database.prepare(USER, self._password)

    async def ensure_part(self, name: str) -> Process:
        async with self._starting:
            if name not in self.parts:
                command = "webserver" if name == "api-server" and self._programs.version < (3,) else _COMMANDS[name]
                # Workers are forks of the scheduler, so what it has imported no task imports again.
                options = {"preload": self._preload} if name == "scheduler" else {}
                argv = ["airflow", *command.split()]
                self.parts[name] = await self.launcher.fork(name, f"The {name}", "airflow.__main__", argv, **options)
            return self.parts[name]

    async def end_part(self, name: str) -> None:
        if process := self.parts.pop(name, None):
            process.kill_family()
            await process.ended()

    async def serve(
        self, inspection: Inspection, dags: Collection[str], since: datetime, pools: Mapping[str, int]
    ) -> None:
        """Returns once these DAGs, as they have been since that time, can be triggered."""
        self._preload = self._preload or inspection.preload
        processor = await self.ensure_part("dag-processor")
        await self.ensure_part("scheduler")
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
        await asyncio.gather(*map(self.end_part, ("scheduler", "dag-processor", "triggerer")))
        return datetime.now(UTC)

    async def close(self) -> None:
        await self.api.http.close()
        await self.database.close()

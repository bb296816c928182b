"""A stack that the harness starts itself: Airflow, Postgres and Toxiproxy, as processes or in containers."""

import asyncio
import hashlib
import json
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import astuple, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_chaos.errors import StackError
from airflow_chaos.rest.api import AirflowApi
from airflow_chaos.rest.journal import Entry, Journal
from airflow_chaos.scenario.mistakes import Mistake
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack import settings, timers
from airflow_chaos.stack.airflow import Airflow
from airflow_chaos.stack.api_relay import ApiRelay
from airflow_chaos.stack.base import RunKey
from airflow_chaos.stack.builtin_proxy import BuiltInProxy
from airflow_chaos.stack.inspection import Inspection, Wanted
from airflow_chaos.stack.lane import Lane, Lanes
from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.parsing import inspect_dags
from airflow_chaos.stack.postgres import USER
from airflow_chaos.stack.processes import Process
from airflow_chaos.stack.project_copy import ProjectFiles
from airflow_chaos.stack.provision import migrate
from airflow_chaos.stack.proxy import Link, Proxy
from airflow_chaos.stack.routing import task_environment
from airflow_chaos.stack.run_folder import RunFolder
from airflow_chaos.stack.runtime import Programs, install_agent
from airflow_chaos.stack.warm import StackState
from airflow_chaos.warehouse.snapshot import Snapshot

if TYPE_CHECKING:
    from airflow_chaos.services import S3Backend


class OwnStack:
    """`open_own_stack` makes one."""

    def __init__(self, project: Project, programs: Programs, files: ProjectFiles, folder: RunFolder, state: StackState):
        self.project, self.programs, self.folder, self.state = project, programs, folder, state
        self._files = files
        self.layout = _layout(project, files, folder)
        self.kept = folder.private / "kept"  # what holds until the project is edited
        self._runtime = programs.runtime(folder)
        self.airflow = Airflow(self._runtime, state.addresses, state.password)
        self._toxiproxy = self._runtime.toxiproxy(state.toxiproxy, state.addresses) if programs.toxiproxy else None
        self.proxy: Proxy = self._toxiproxy or BuiltInProxy()
        self.helpers = {key: process for key in ("toxiproxy",) if (process := self._runtime.find(key))}
        self.addresses = state.addresses
        self.settings = self._configuration()  # every setting that differs from Airflow's default, or has
        self.breakable = False  # whether it is set up for faults on Airflow's own parts
        self.speed = 1  # how much faster than in production its detection timers run
        self.slowest_detection = 0.0
        self.links: dict[str, Link] = {}
        self.api_relay: ApiRelay | None = None
        self.was_warm = self._runtime.root is not None
        self._served: tuple[Inspection, Collection[str]] | None = None
        self._changed_version = False
        self._lanes = Lanes(self._runtime, self.kept)
        self._starting: list[asyncio.Task[None]] = []

    def is_reusable(self) -> bool:
        return self.obituary() is None and not self.breakable and not self._changed_version

    async def has_started(self) -> bool:
        """Waits for what `start` left going on."""
        return bool(self._starting) and not any(await asyncio.gather(*self._starting, return_exceptions=True))

    @property
    def own(self) -> "OwnStack":
        return self

    @property
    def airflow_version(self) -> str:
        return self.programs.airflow_version

    @property
    def api(self) -> AirflowApi:
        return self.airflow.api

    @property
    def secrets(self) -> tuple[str, ...]:
        return (self.state.password,)

    def refusals(self, scenario: Scenario) -> Iterable[Mistake]:
        for index, fault in enumerate(scenario.faults):
            if fault.target == "execution-api" and self.programs.version < (3,):
                remedy = "Its tasks talk to the metadata database, so use metadata-db."
                yield Mistake("Airflow 2 has no", fault.target, remedy=remedy).under("faults", index, fault.kind)

    def journal(self, deliver: Callable[[list[Entry]], None]) -> Journal:
        return Journal(self.airflow.metadata.dsn(), deliver)

    async def recover(self) -> None:
        if self.breakable:
            await self.airflow.recover()

    async def end_runs(self, runs: Collection[RunKey], unfinished: Collection[RunKey]) -> None:
        for dag, run_id in unfinished:
            await self.airflow.database.abandon_run(dag, run_id)
        await self.airflow.database.forget_runs({dag for dag, _ in runs}, [run_id for _, run_id in runs])

    def task_logs(self, dag: str, run_id: str) -> Path:
        return self.layout.task_logs / f"dag_id={dag}/run_id={run_id}"

    async def inspect(self, wanted: Wanted) -> Inspection:
        return await inspect_dags(self._runtime, wanted, self.kept)

    async def serve(self, inspection: Inspection, dags: Collection[str]) -> None:
        await asyncio.gather(*self._starting)
        if self._served:  # remembered for when Airflow is started again
            known, served = self._served
            self._served = inspection.model_copy(update={"dags": known.dags | inspection.dags}), {*served, *dags}
        else:
            self._served = inspection, dags
        self._name_needed_files()
        await self.airflow.serve(inspection, dags, self.state.loaded_at, self.project.pools)
        await self.airflow.database.forget_runs(dags)

    def _name_needed_files(self) -> None:
        """To the DAG processor, which would otherwise spend minutes on a large project's other files."""
        assert self._served
        inspection, dags = self._served
        specs = [inspection.dags[dag] for dag in dags]
        files = [str(self.layout.home / self.layout.dags / spec.file) for spec in specs]
        # Which DAG one triggers or waits for may show only as it runs. After an upgrade, its file may be another.
        everything = self._changed_version or any(spec.serial_reason for spec in specs)
        draft = self.layout.served.with_suffix(".new")  # it may be reading
        draft.write_text(json.dumps(None if everything else files))
        draft.replace(self.layout.served)

    async def make_breakable(self, breakable: bool, real_time: bool) -> None:
        """Starts Airflow again, with short timers and proxies between its parts, or without. Nothing may be running."""
        if breakable == self.breakable:
            return
        await self.airflow.stop()
        await self._close_links()
        self.breakable, self.speed = breakable, timers.SPEED_UP if breakable and not real_time else 1
        self.addresses = plain = self.state.addresses
        if breakable:
            self.api_relay = ApiRelay(plain.api)
            ends = {
                "execution-api": await self.api_relay.start(),
                "metadata-db": plain.metadata,
                "broker": plain.broker,
            }
            self.links = {name: await self.proxy.link(port, resettable=True) for name, port in ends.items()}
            api, metadata, broker = (link.port for link in self.links.values())
            self.addresses = replace(plain, execution_api=api, metadata_client=metadata, broker_client=broker)
        await self._start_again()

    async def change_version(self, project: Project, programs: Programs, keep_runs: bool) -> None:
        """Stops Airflow and starts another, with that project's code, on the migrated database or on a new one."""
        await self.airflow.stop()
        await self.airflow.database.remove_journal()
        await self.airflow.close()
        self._changed_version = True
        code = {name: getattr(project, name) for name in ("airflow", "root", "dags", "plugins")}
        self.project, self.programs = self.project.model_copy(update=code), programs
        self._files = ProjectFiles(self.project)
        self.layout = _layout(self.project, self._files, self.folder)
        self._files.copy(self.kept / "source", self.layout.home)
        self.source = Mirror(self.kept / "source")
        self.source.copy_to(self.layout.home)
        self.airflow.speak_to(programs)
        if keep_runs:
            await migrate(self.airflow.metadata, self._runtime, ["db migrate"])
            await self.airflow.database.prepare(USER, self.state.password)
        else:
            await self.airflow.metadata.discard()
            await self.airflow.start_metadata()
        self.state = self.state.model_copy(update={"loaded_at": datetime.now(UTC)})
        await self._start_again()

    async def _start_again(self) -> None:
        await self._configure_airflow()
        await self.airflow.ensure_part("api-server")
        self._name_needed_files()
        assert self._served
        await self.airflow.serve(*self._served, self.state.loaded_at, self.project.pools)

    async def _close_links(self) -> None:
        for link in self.links.values():
            with suppress(StackError):  # the proxy may be what failed
                await link.close()
        if self.api_relay:
            self.api_relay.close()
        self.links, self.api_relay = {}, None

    def _configuration(self) -> dict[str, str]:
        project, version = self.project, self.programs.version
        tuning = settings.tuning(version, self.state.slots, self.programs.redis is not None)
        essentials = settings.essentials(project, version, self.layout, self.addresses, self.state.password)
        return tuning | project.airflow.config | essentials

    def lane(self) -> AbstractAsyncContextManager[Lane]:
        return self._lanes.take(self.source)

    def seed_snapshot(self) -> Snapshot:
        return self._lanes.seed_snapshot()

    def obituary(self) -> StackError | None:
        """About a process that should be running, and is not."""
        core = (self._runtime.root, self.airflow.metadata.process)
        # Under a fault on one part, the death of another is Airflow's own behaviour.
        parts = {} if self.breakable else self.airflow.dead_parts()
        for process in (*core, *self.helpers.values(), *parts.values()):
            if process and not process.alive:
                return StackError(f"{process.name} died by itself, not from a fault.{process.log_tail()}")
        return None

    @cached_property
    def s3(self) -> "S3Backend":
        from airflow_chaos.services import S3Backend

        def spawn(name: str, command: list[str]) -> Process:
            process = Process.spawn(name, command, self.folder.logs / "s3.log", env={}, cwd=self.folder.private)
            self.helpers["s3"] = self.folder.register("s3", process)
            return process

        return S3Backend(spawn)

    @property
    def ports(self) -> tuple[int, ...]:
        """Those that Airflow's own parts may connect to."""
        return tuple(set(astuple(self.addresses)))

    async def start(self) -> None:
        """Returns once DAGs can be inspected. The rest goes on until `serve`."""
        fresh = not self.was_warm
        edited = self.state.project != (fingerprint := _project_fingerprint(self.project, self._files))
        if edited:
            loaded_at = datetime.now(UTC) if fresh else await self.airflow.forget_code()
            self.state = self.state.model_copy(update={"project": fingerprint, "loaded_at": loaded_at})
            shutil.rmtree(self.kept, ignore_errors=True)
            self.kept.mkdir()
            self._files.copy(self.kept / "source", self.layout.home)
        self.source = Mirror(self.kept / "source")
        self.source.copy_to(self.layout.home)
        settings.write_support_files(self.project, self.layout, self.state.password)
        if fresh:
            install_agent(self.folder.private / "agent")
        await self._runtime.open(self.state.addresses.api, self.state.toxiproxy)
        if fresh:
            await self._configure_airflow()
            self._starting += [asyncio.create_task(self._start_airflow()), asyncio.create_task(self._start_proxy())]
        self._starting.append(asyncio.create_task(self._lanes.seed(self.project, again=edited)))

    async def _configure_airflow(self) -> None:
        configuration = self._configuration()
        env = task_environment(
            self.project, ports={}, password="-", work=self.layout.home, home=self.layout.home, stack_ports=self.ports
        )
        production = timers.production(self.programs.version, self.project.airflow.config) if self.breakable else {}
        self.slowest_detection = timers.slowest_detection(production) / self.speed if production else 0
        configuration |= timers.shortened(production, self.speed)
        if timers.HEARTBEAT in production:
            env["AIRFLOW_CHAOS_HEARTBEAT"] = str(production[timers.HEARTBEAT] / self.speed)
        self.settings = self.settings | configuration
        env |= settings.base_environment(self.programs.python, self.layout, configuration, self.programs.postgres)
        await self._runtime.start_airflow(env, self.layout.home)

    async def _start_airflow(self) -> None:
        await self.airflow.start_metadata()
        await self.airflow.ensure_part("api-server")  # the slowest to start

    async def _start_proxy(self) -> None:
        if self._toxiproxy:
            process = await self._runtime.start_toxiproxy(self.state.toxiproxy)
            self.helpers["toxiproxy"] = self.folder.register("toxiproxy", process)
            await self._toxiproxy.wait_ready(process)

    async def close(self) -> None:
        for task in self._starting:
            task.cancel()
        await asyncio.gather(*self._starting, return_exceptions=True)
        await self._lanes.close()
        await self._close_links()
        await self.airflow.close()
        if moto := self.helpers.pop("s3", None):
            moto.kill_family()
        if self._toxiproxy:
            await self._toxiproxy.http.close()
        self._runtime.close()


def _layout(project: Project, files: ProjectFiles, folder: RunFolder) -> settings.Layout:
    plugins = files.place_of(project.plugins or project.root / "plugins")
    return settings.Layout(folder.private, files.place_of(project.dags), plugins)


def _project_fingerprint(project: Project, files: ProjectFiles) -> str:
    setup = [(file, file.stat().st_mtime_ns) for group in project.warehouse.setup.values() for file in group]
    return hashlib.sha256(repr((project.model_dump_json(), files.fingerprint(), setup)).encode()).hexdigest()

"""The attached stack. It borrows an Airflow, its proxies and its warehouse, and gives them back as they were."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from airflow_chaos.dagspec import DagSpec
from airflow_chaos.errors import InputError, StackError
from airflow_chaos.rest.http import Http, HttpError
from airflow_chaos.rest.journal import Entry
from airflow_chaos.scenario.mistakes import Mistake
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.attach import limits
from airflow_chaos.stack.attach.api import Json, RemoteApi, http_to
from airflow_chaos.stack.attach.commands import run_user_command, to_the_end
from airflow_chaos.stack.attach.dags import describe_dag, interval_at, schedule_of
from airflow_chaos.stack.attach.healing import NotedLink, put_back
from airflow_chaos.stack.attach.health import Pulse, take_pulse
from airflow_chaos.stack.attach.journal import PolledJournal
from airflow_chaos.stack.attach.notes import CommandNote, Notes, Page, PauseNote, ProxyNote, RunNote, claim, read_notes
from airflow_chaos.stack.attach.runs import OwnRuns
from airflow_chaos.stack.attach.target import Target
from airflow_chaos.stack.attach.warehouse import RemoteLane, RemoteWarehouse, Workbench
from airflow_chaos.stack.base import RunKey
from airflow_chaos.stack.inspection import Inspection, Wanted
from airflow_chaos.stack.postgres import Postgres
from airflow_chaos.stack.run_folder import RunFolder
from airflow_chaos.stack.toxiproxy import ToxiproxyLink
from airflow_chaos.warehouse.snapshot import Snapshot

_SLOWEST_DETECTION = 630  # seconds, by Airflow's defaults: a stale heartbeat, then the next search for orphans
_BACK_WITHIN = 300  # seconds from its healing
_UNFINISHED = ("queued", "running")


class AttachedStack:
    own = None
    speed = 1

    def __init__(self, project: Project, target: Target, notes: Notes, folder: RunFolder) -> None:
        self.project, self.airflow_version, self.kept = project, target.airflow_version, folder.private
        self._target, self._attach, self._notes = target, target.settings, notes
        self.poll_every = self._attach.poll_every
        self.settings: dict[str, str] = {}
        self.breakable, self.slowest_detection = False, 0.0
        self.links: dict[str, NotedLink] = {}
        self._warehouse = RemoteWarehouse(self._attach.warehouse, project) if self._attach.warehouse else None
        self.secrets = list(self._warehouse.secrets if self._warehouse else ())
        self._details: dict[str, Json] = {}
        self._served: list[str] = []
        self._dags: dict[str, DagSpec] = {}
        self._rest = RemoteApi(self._attach, target.version[0], project.root, self.secrets)
        self._journal = PolledJournal(self._rest, self._dags, target.version, self.poll_every)
        self.api = OwnRuns(self._rest, self._journal, notes)
        self._scratch = target.postgres and Postgres(
            target.postgres, folder.path / "workbench", on_start=lambda it: folder.register("workbench", it)
        )
        self._lane = RemoteLane(folder.private, self._warehouse, Workbench(self._scratch) if self._scratch else None)
        self._lane_taken = datetime.now(UTC)

    @classmethod
    @asynccontextmanager
    async def open(cls, project: Project, target: Target) -> AsyncIterator["AttachedStack"]:
        settings = target.settings
        async with AsyncExitStack() as undo:
            path = undo.enter_context(claim(settings.url))
            if path.exists():  # a command was killed since the target was looked at
                await put_back(read_notes(path), [])
            folder = RunFolder.create()
            folder.guard()
            undo.push_async_callback(folder.remove)
            notes = Notes(path, Page(root=project.root, settings=settings, major=target.version[0]))
            stack = cls(project, target, notes, folder)
            undo.push_async_callback(stack._rest.http.close)
            undo.push_async_callback(lambda: to_the_end(put_back(notes, stack.secrets)))
            if settings.toxiproxy:
                toxiproxy = http_to("Toxiproxy", settings.toxiproxy.url, settings)
                await stack._find_proxies(await undo.enter_async_context(toxiproxy))
            yield stack

    async def _find_proxies(self, toxiproxy: Http) -> None:
        listed = await toxiproxy.call("GET", "/proxies")
        for target, name in self._attach.proxies.items():
            if not isinstance(listed, dict) or name not in listed:
                mistake = Mistake("Toxiproxy has no proxy", name, listed if isinstance(listed, dict) else ())
                raise InputError(f"{mistake} Correct `attach.toxiproxy` in chaos.yaml.")
            if not listed[name]["enabled"]:
                raise StackError(f"The proxy {name} is disabled, and not by this harness. Enable it, and run again.")
            self.links[target] = NotedLink(ToxiproxyLink(toxiproxy, name=name), name, self._notes)

    def refusals(self, scenario: Scenario) -> Iterable[Mistake]:
        return limits.refusals(scenario, self._attach, self._target.version)

    async def inspect(self, wanted: Wanted) -> Inspection:
        intervals = {}
        for dag, dates in wanted.dags.items():
            try:
                details = await self._rest.get(f"/dags/{quote(dag, safe='')}/details")
            except HttpError as error:
                if error.status != 404:
                    raise
                known = [it["dag_id"] for it in (await self._rest.listing("/dags", "dags"))[0]]
                raise InputError(str(Mistake(f"{self._attach.url} has no DAG", dag, known))) from None
            self._details[dag] = details
            tasks = (await self._rest.get(f"/dags/{dag}/tasks"))["tasks"]
            self._dags[dag] = describe_dag(details, tasks, self._attach.fail_fast.get(dag))
            named = {date: datetime.fromisoformat(date) for date in dates}
            intervals[dag] = {
                name: interval_at(details, self._dags[dag], date) for name, date in {"default": None, **named}.items()
            }
        return Inspection(dags=self._dags, intervals=intervals, import_errors={}, preload=(), valid_until=())

    async def serve(self, inspection: Inspection, dags: Collection[str]) -> None:
        for dag in sorted(dags):
            await self._check(dag)
        if (await self.pulse("scheduler")).healthy is False:
            raise StackError(f"{self._attach.url} says that its scheduler is unhealthy. Start it, and run again.")
        await self._wait_for_other_runs(dags)
        if self._scratch and self._lane.seed is None:
            await asyncio.to_thread(self._scratch.initialize)
            await self._scratch.start()
            await to_the_end(asyncio.to_thread(self._lane.reset))
        self._served += dags
        for dag in dags:
            paused = self._details[dag]["is_paused"]
            if paused or self._details[dag].get("max_consecutive_failed_dag_runs"):  # failures would pause it
                self._notes.add(PauseNote(dag=dag, paused=paused))
            if paused:
                await self._rest.set_paused(dag, False)

    async def _check(self, dag: str) -> None:
        details = self._details[dag]
        if details.get("is_stale") or details.get("is_active") is False or details.get("has_import_errors"):
            raise InputError(f"The file of {dag} is gone or does not import. Look at it in {self._attach.url}.")
        if names := [name for name, task in self._dags[dag].tasks.items() if "TriggerDagRun" in task.operator]:
            raise InputError(
                f"The task {names[0]} of {dag} triggers runs, and attach follows only those that it creates. "
                "Test the triggered DAG by itself, or use another deployment."
            )
        if details["is_paused"] and (schedule := schedule_of(details)):
            raise InputError(
                f"{dag} is paused and has a schedule ({schedule}), so unpausing it would start runs that are not the "
                "harness's. Unpause it yourself, or deploy it with `schedule=None`."
            )
        if details["is_paused"] and (waiting := await self.api.others(dag, state=_UNFINISHED)):
            raise InputError(
                f"{dag} is paused with its run {min(waiting)} unfinished, so unpausing it would start that run. "
                "Let the run end, or delete it."
            )

    async def _wait_for_other_runs(self, dags: Collection[str]) -> None:
        async def other_run() -> str | None:
            found = [f"{run} of {dag}" for dag in dags for run in await self.api.others(dag, state=_UNFINISHED)]
            return f"The run {found[0]}, which is not the harness's, has not ended" if found else None

        await _wait_out(other_run, self.project.stuck_after, "Its rows would mix with a scenario's, so try later.")

    def journal(self, deliver: Callable[[list[Entry]], None]) -> PolledJournal:
        self._journal.deliver = deliver
        return self._journal

    @asynccontextmanager
    async def lane(self) -> AsyncIterator[RemoteLane]:
        await put_back(self._notes, self.secrets, pauses=False)  # nothing starts on top of a fault that did not heal
        self._lane_taken = datetime.now(UTC)
        await self._wait_for_other_runs(self._served)
        for dag in self._served:
            if self._details[dag].get("max_consecutive_failed_dag_runs"):  # an earlier scenario may have paused it
                await self._rest.set_paused(dag, False)
        await to_the_end(asyncio.to_thread(self._lane.reset))
        yield self._lane

    def seed_snapshot(self) -> Snapshot | None:
        return self._lane.seed

    async def make_breakable(self, breakable: bool, real_time: bool) -> None:
        self.breakable, self.slowest_detection = breakable, _SLOWEST_DETECTION if breakable else 0

    async def pulse(self, part: str) -> Pulse:
        return await take_pulse(self._rest, part)

    async def disrupt(self, kind: str, target: str) -> None:
        commands = self._attach.commands[target][kind]
        if commands.heal:
            self._notes.add(CommandNote(target=target, heal=commands.heal))
        await run_user_command(commands.inject, self.project.root, self.secrets)

    def can_heal(self, kind: str, target: str) -> bool:
        return self._attach.commands[target][kind].heal is not None

    async def heal(self, kind: str, target: str) -> None:
        heal = self._attach.commands[target][kind].heal
        if heal and (note := CommandNote(target=target, heal=heal)) in self._notes.page.notes:
            await run_user_command(heal, self.project.root, self.secrets)
            self._notes.strike(note)

    async def wait_for(self, part: str) -> None:
        async def trouble() -> str | None:
            if part != "warehouse":
                return f"The {part} is not healthy" if (await self.pulse(part)).healthy is False else None
            try:
                await asyncio.to_thread(self._warehouse.version if self._warehouse else str)
            except StackError as error:
                return str(error)
            return None

        await _wait_out(trouble, _BACK_WITHIN, "Check the commands under `attach.commands`: they must bring it back.")

    async def recover(self) -> None:
        for part in ("api-server", "metadata-db", "scheduler") if self.breakable else ():
            await self.wait_for(part)

    async def end_runs(self, runs: Collection[RunKey], unfinished: Collection[RunKey]) -> None:
        for key in runs:
            if followed := await self._journal.forget(key):
                await self.api.save_logs(key, followed, self.task_logs(*key))
            if (note := RunNote(dag=key[0], run_id=key[1])) in self._notes.page.notes:
                await self._rest.end_run(*key)
                self._notes.strike(note)
        for dag in () if unfinished else {dag for dag, _ in runs}:
            if others := await self.api.others(dag, start_date_gte=self._lane_taken.isoformat()):
                raise StackError(
                    f"The run {min(others)} of {dag}, which is not the harness's, started during the scenario, so "
                    "their rows may have mixed. Run the scenario again between scheduled runs."
                )

    def task_logs(self, dag: str, run_id: str) -> Path:
        return self.kept / "task-logs" / run_id

    def obituary(self) -> StackError | None:
        failure = self._journal.failure
        if self.breakable and any(isinstance(note, CommandNote | ProxyNote) for note in self._notes.page.notes):
            self._journal.answered_at = time.monotonic()  # the API's silence counts from the last healing
            return None
        if isinstance(failure, HttpError) and failure.may_pass:
            silence = time.monotonic() - self._journal.answered_at
            return failure if silence > self.project.stuck_after + self.slowest_detection else None
        return failure


async def _wait_out(trouble: Callable[[], Awaitable[str | None]], seconds: float, remedy: str) -> None:
    deadline = time.monotonic() + seconds
    while found := await trouble():
        if time.monotonic() > deadline:
            raise StackError(f"{found} after {seconds:g} s. {remedy}")
        await asyncio.sleep(0.25)

"""Routes what Airflow's database and the agents say to the scenario that it concerns."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from airflow_chaos.history import Try
from airflow_chaos.rest.journal import Entry
from airflow_chaos.runner.executions import Execution
from airflow_chaos.runner.tracker import Run
from airflow_chaos.stack.base import Stack
from airflow_chaos.stack.compose.peers import peer_pid

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

RUN_PREFIX = "chaos__"
_LONGEST_MESSAGE = 1 << 28  # a Variable's value
_SCHEDULERS_OWN_DOING = ("scheduled", "queued", "running")
_NO_LANE = {"error": "this run belongs to no scenario, so it has no warehouse"}


class Switchboard:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self.journal = stack.journal(self._deliver)
        self.trials: list[Trial] = []
        self._retired: set[tuple[str, str]] = set()
        self._schedulers: set[asyncio.StreamWriter] = set()
        self._callers: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        server = None
        if own := self._stack.own:
            channel = own.layout.channel
            channel.unlink(missing_ok=True)
            server = await asyncio.start_unix_server(self._answer, channel, limit=_LONGEST_MESSAGE, backlog=1024)
        following = asyncio.create_task(self.journal.follow())
        try:
            yield
        finally:
            if server:
                server.close()
            for task in (following, *self._callers):
                task.cancel()
            await asyncio.gather(following, *self._callers, return_exceptions=True)
            await self.journal.close()

    def retire(self, trial: "Trial") -> None:
        self.trials.remove(trial)
        # A DAG may trigger another under a fixed run id, which the next scenario will use again.
        self._retired |= {key for key, run in trial.tracker.runs.items() if run.role != "triggered"}

    def wake_scheduler(self) -> None:
        for scheduler in self._schedulers:
            if not scheduler.is_closing():
                scheduler.write(b".")

    def _deliver(self, entries: list[Entry]) -> None:
        for entry in entries:
            if found := self._find(entry.dag, entry.run_id) or self._adopt(entry):
                with found[0].spoiled_by_errors():
                    found[0].tracker.apply(entry)
        if any(entry.state and (entry.task is None or entry.state not in _SCHEDULERS_OWN_DOING) for entry in entries):
            self.wake_scheduler()

    def _find(self, dag: str, run_id: str) -> "tuple[Trial, Run] | None":
        return next(((it, run) for it in self.trials if (run := it.tracker.runs.get((dag, run_id)))), None)

    def _adopt(self, entry: Entry) -> "tuple[Trial, Run] | None":
        """A run that the harness did not start was triggered by a task. Scenarios that trigger take turns."""
        if entry.task or entry.state not in ("queued", "running") or (entry.dag, entry.run_id) in self._retired:
            return None
        for trial in self.trials:
            if trial.serial and entry.dag in trial.dags:
                trial.aliases.setdefault(entry.run_id, "<run id>")
                return trial, trial.tracker.add(entry.dag, "triggered", entry.dag, entry.run_id)
        for trial in self.trials:
            if trial.executions.live:
                trial.triggers_unexpectedly(entry.dag)
        return None

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        caller = asyncio.current_task()
        assert caller
        self._callers.add(caller)
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            if line := await reader.readline():
                await self._converse(json.loads(line), reader, writer)
        self._callers.discard(caller)
        self._schedulers.discard(writer)

    async def _converse(
        self, message: dict[str, Any], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        def reply(answer: dict[str, Any] | None) -> None:
            if not writer.is_closing():
                writer.write(json.dumps(answer or {}).encode() + b"\n")

        op, token = message.pop("op"), message.pop("token", None)
        if op == "wake_me":
            self._schedulers.add(writer)
            await reader.read()
        elif op in ("begin", "join", "retry_planned"):
            await self.journal.catch_up()  # so that the state which led here is recorded first
            found = self._find(message["dag"], message["run_id"])
            if found is None or found[0].recorder.sealed:
                return reply(None if op == "retry_planned" else _NO_LANE)
            trial, run = found
            if op == "retry_planned":
                task = run.task(message["task"], message["map_index"])
                trial.tracker.plan_retry(task, message["wait"], message["since"], message["policy_wait"])
                return reply(None)
            of = Try(run=run.label, task=message["task"], map_index=message["map_index"], number=message["number"])
            # The kernel's word, since a task in a container knows itself by another number.
            pid = message.get("pid") and (peer_pid(writer.get_extra_info("socket")) or message["pid"])
            execution = trial.executions.add(of, pid)
            trial.executions.by_id[message.get("id", "")] = of
            environment = trial.wiring.environment(execution.token)
            reply({"env": environment, "cwd": str(trial.work), "date_offset": run.date_offset})
            if op == "begin":
                with contextlib.suppress(OSError):
                    await reader.read()
                with trial.spoiled_by_errors():
                    await trial.executions.remove(execution)
        elif execution_of_token := self._execution(token):
            with execution_of_token.trial.spoiled_by_errors():
                reply(await getattr(execution_of_token, f"on_{op}")(**message))
        else:
            reply(_NO_LANE)
        return None

    def _execution(self, token: str) -> Execution | None:
        return next((it for trial in self.trials if (it := trial.executions.by_token.get(token))), None)

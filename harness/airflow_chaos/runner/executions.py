"""The processes that run a scenario's tasks, and the answers to what the agent in each of them says."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from airflow_chaos.gate import Hit
from airflow_chaos.history import CallbackRan, CodeEnded, CodeStarted, Refused, Try, XComPushed
from airflow_chaos.scenario.model import Point
from airflow_chaos.stack.processes import Process

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

Reply = dict[str, Any] | None


@dataclass(eq=False)
class Execution:
    """Each `on_...` method answers the agent's message of that name."""

    trial: "Trial"
    of: Try
    process: Process | None  # None where the triggerer or the DAG processor acts for the task
    token: str = field(default_factory=lambda: secrets.token_hex(12))
    outcome: str | None = None
    in_callback: bool = False
    policy_forbids_retry: bool = False

    async def on_start(self) -> None:
        await self.trial.faults.settle()
        await self._reach("start")
        self.trial.recorder.record(CodeStarted(of=self.of))

    async def on_end(self) -> None:
        await self._reach("end")
        if self.process and self.process.alive:
            self._ended("returned")

    async def on_suspended(self) -> None:
        self._ended("suspended")

    async def on_policy_forbids_retry(self) -> None:
        self.policy_forbids_retry = True

    async def on_raised(self, error: str, forbids_retry: bool) -> None:
        self._ended("raised", error, forbids_retry or self.policy_forbids_retry)
        await self.trial.faults.try_ended(self.of)

    async def on_callback(self, kind: str) -> None:
        self.in_callback = True
        self.trial.recorder.record(CallbackRan(of=self.of, kind=kind))

    async def on_callback_done(self) -> None:
        self.in_callback = False
        self.trial.recorder.notify()

    async def on_xcom(self, key: str, bytes: int) -> None:
        self.trial.recorder.record(XComPushed(of=self.of, key=key, bytes=bytes))

    async def on_dial(self, target: str) -> None:
        await self.trial.faults.dialling(target, self.of)

    async def on_refused(self, address: str) -> None:
        self.trial.recorder.record(Refused(of=self.of, address=address))

    async def on_get_variable(self, key: str) -> Reply:
        return {"value": self.trial.variables.get(key)}

    async def on_set_variable(self, key: str, value: str | None) -> None:
        self.trial.variables[key] = value

    async def on_reads_other_runs(self) -> Reply:
        return self._shares("a task reads an earlier run")

    async def on_outside_write(self, path: str) -> Reply:
        return self._shares(self.trial.files.will_write(path))

    async def on_outside_mention(self, paths: Sequence[str]) -> None:
        self.trial.files.may_write(paths)

    async def on_file_opened(self, path: str) -> Reply:
        self.trial.files.opened(self.of, path)
        hold = self.trial.faults.wants("task", "mid_write", self.of)
        return self._shares(self.trial.files.will_write(path)) or {"hold": hold}

    async def on_mid_write(self, path: str) -> None:
        await self._reach("mid_write", self.trial.files.label(path))

    async def on_file_closed(self, path: str) -> None:
        self.trial.files.closed(self.of, path)
        await self.trial.faults.pace("file_closed", self.of)

    async def gone(self) -> None:
        """Its process has ended."""
        if self.outcome is None:
            self._ended("died")
        await self.trial.faults.try_ended(self.of)
        await self.trial.files.look_after(self.of, self.outcome)

    def _ended(
        self, outcome: Literal["returned", "raised", "suspended", "died"], error: str = "", forbids_retry: bool = False
    ) -> None:
        self.outcome = outcome
        self.trial.wiring.tap.flush()
        self.trial.recorder.record(CodeEnded(of=self.of, outcome=outcome, error=error, forbids_retry=forbids_retry))

    async def _reach(self, point: Point, statement: str = "") -> None:
        if self.trial.faults.wants("task", point, self.of):
            await self.trial.faults.reached(Hit("task", point, self.of, statement))

    def _shares(self, reason: str | None) -> Reply:
        if reason is None or self.trial.serial:
            return None
        self.trial.shares_state(reason)
        return {"error": f"this run starts again, alone, because {reason}"}


class Executions:
    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self.by_token: dict[str, Execution] = {}
        self.by_id: dict[str, Try] = {}  # Airflow 3's id of each try
        self.live: list[Execution] = []
        self.orphans: list[Process] = []

    def add(self, of: Try, pid: int | None) -> Execution:
        execution = Execution(self._trial, of, Process("The task", pid) if pid else None)
        self.by_token[execution.token] = execution
        if pid:
            self.live.append(execution)
        self._trial.recorder.notify()
        return execution

    async def remove(self, execution: Execution) -> None:
        try:
            await execution.gone()
        finally:
            execution.in_callback = False
            self.live.remove(execution)
            self._trial.recorder.notify()

    def identify(self, token: str | None) -> Try | None:
        """A connection string may be handed on, in XCom, from a task that has ended to the one now running."""
        if token is not None and token not in self.by_token:
            return None
        owner = self.by_token.get(token or "")
        if (owner is None or (owner.process and owner not in self.live)) and len(self.live) == 1 and not self.orphans:
            return self.live[0].of
        return owner.of if owner else None

    def in_callback(self, of: Try | None = None) -> bool:
        return any(it.in_callback and of in (None, it.of) for it in self.by_token.values())

    def process_of(self, of: Try) -> Process | None:
        return next((it.process for it in self.live if it.of == of and it.outcome is None), None)

    def processes(self) -> list[Process]:
        self.orphans = [orphan for orphan in self.orphans if orphan.alive]
        return [it.process for it in self.live if it.process] + self.orphans

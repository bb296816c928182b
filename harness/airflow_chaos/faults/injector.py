"""Lands a scenario's faults at their points, heals them on time, and gathers the evidence that they bit."""

import asyncio
import re
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from airflow_chaos.faults.attached import disruption_on
from airflow_chaos.faults.base import Disruption, Moment
from airflow_chaos.faults.network import KINDS as NETWORK_KINDS
from airflow_chaos.faults.platform import PlatformFault
from airflow_chaos.faults.sightings import GONE, QUEUED, Sightings
from airflow_chaos.gate import Hit, Release
from airflow_chaos.history import MAIN, Contacted, Event, FaultHealed, FaultLanded, FaultTouched, Try
from airflow_chaos.runner.recorder import wait_for_change
from airflow_chaos.scenario.model import At, Fault, Point

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

_POINTS_ON_ANY_TARGET = ("connect", "before_request", "after_request")
_TWO_HEARTBEATS = 10  # seconds


@dataclass
class _Plan:
    disruption: Disruption
    at: At | None  # None if it lands before or after the run
    phase: Literal["armed", "delayed", "active", "over"] = "armed"
    hits: int = 0
    due: float | None = None  # scenario time of its landing while delayed, and of its healing while active
    hit: Hit | None = None
    touched: set[Try | None] = field(default_factory=set)

    @property
    def fault(self) -> Fault:
        return self.disruption.fault

    def has_bitten(self, by: Try, ended: set[Try]) -> bool:
        """A sibling that the fault met on the way does not spend one that is aimed at another task."""
        aimed_at = self.hit.by if self.hit and self.at and self.at.task and not self.at.after else None
        return by in self.touched and (aimed_at is None or aimed_at in self.touched or aimed_at in ended)


class Injector:
    """The gate of every relay in a lane."""

    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self._clock = trial.recorder.clock
        self._relayed = ("warehouse", *trial.project.services)
        self._plans = [self._plan(index, fault) for index, fault in enumerate(trial.scenario.faults)]
        self._contacts: set[tuple[str, Try]] = set()
        self._ended: set[Try] = set()
        self._changing = asyncio.Lock()
        self._sightings = None if trial.stack.own else Sightings(trial)
        self._watchers: list[asyncio.Task[None]] = []
        self.armed = False  # not during the runs of earlier dates, or the harness's recovery

    def _plan(self, index: int, fault: Fault) -> _Plan:
        fault = self._trial.reference.fit(fault) if self._trial.reference else fault
        kind = disruption_on(self._trial.stack, fault)
        assert kind is not None
        disruption = kind(index, fault, self._trial)
        if fault.at is None and disruption.lands == "first_contact":
            return _Plan(disruption, At(point="connect" if fault.target in self._relayed else "start"))
        return _Plan(disruption, fault.at)

    async def prepare(self) -> None:
        for plan in self._plans:
            if isinstance(plan.disruption, PlatformFault):
                await plan.disruption.prepare()

    def wants(self, target: str, point: Point, by: Try) -> bool:
        return any(self._awaits(plan, target, point, by) or self._paces(plan, point) for plan in self._plans)

    async def reached(self, hit: Hit) -> Release:
        release = Release.PASS
        held_by: list[_Plan] = []
        async with self._changing:
            for plan in self._plans:
                if not (plan.at and self._awaits(plan, hit.target, hit.point, hit.by)):
                    continue
                if plan.at.statement and not re.search(plan.at.statement, hit.statement, re.IGNORECASE):
                    continue
                plan.hits += 1
                if plan.hits < plan.at.nth:
                    continue
                plan.hit = hit
                if plan.at.after:
                    plan.phase, plan.due = "delayed", self._clock.now() + plan.at.after
                    self._trial.recorder.notify()
                    continue
                asked = await self._land(plan, held=True)
                if plan.fault.target in (hit.target, "task"):
                    release = max(release, asked, key=lambda it: it.value)
                    held_by.append(plan)
        for plan in held_by:  # a frozen server delivers nothing that it has not sent yet
            while plan.fault.kind == "pause" and plan.fault.target == "warehouse" and plan.phase == "active":
                await wait_for_change(self._trial.recorder.watch(), 1)
        if release is Release.PASS:
            await self.pace(hit.point, hit.by)
        return release

    async def pace(self, point: str, by: Try) -> None:
        for plan in self._plans:
            if self._paces(plan, point):
                await plan.disruption.pace(point, by)

    def contacted(self, target: str, by: Try) -> None:
        if (target, by) not in self._contacts:
            self._contacts.add((target, by))
            self.record(Contacted(of=by, target=target))
        for plan in self._in("active"):
            if plan.fault.target == target:
                self.touch(plan.disruption.index, by)

    def record(self, event: Event) -> None:
        self._trial.recorder.record(event)

    async def dialling(self, target: str, by: Try) -> None:
        """A refused connection reaches no relay, so the task's own word is the evidence for it."""
        await self._heal_spent(by, target)
        await self.settle()
        self.contacted(target, by)

    async def try_ended(self, by: Try) -> None:
        self._ended.add(by)
        await self._heal_spent(by)

    def touch(self, index: int, by: Try | None) -> None:
        if by not in self._plans[index].touched:
            self._plans[index].touched.add(by)
            self.record(FaultTouched(fault=index, of=by))

    def meanwhile(self, watcher: Coroutine[None, None, None]) -> None:
        """It looks for evidence until the runs have ended."""
        self._watchers.append(asyncio.create_task(watcher))

    def any_active(self, kind: type[Disruption], target: str | None = None) -> Disruption | None:
        found = (plan.disruption for plan in self._in("active") if target in (None, plan.fault.target))
        return next((disruption for disruption in found if isinstance(disruption, kind)), None)

    def next_boundary(self) -> float | None:
        return min((plan.due for plan in self._plans if plan.due is not None), default=None)

    async def settle(self) -> None:
        """Lands and heals all that is due, in order."""
        if self._sightings:
            await self._sightings.review()
        async with self._changing:
            while (due := self.next_boundary()) is not None and due <= self._clock.now():
                plan = next(plan for plan in self._plans if plan.due == due)
                await (self._land(plan, held=False) if plan.phase == "delayed" else self._heal(plan))

    async def land_next(self, moment: Moment) -> bool:
        """Lands the next fault that belongs before or after the run, if there is one."""
        async with self._changing:
            for plan in self._in("armed"):
                if plan.at is None and plan.disruption.lands == moment:
                    await self._land(plan, held=False)
                    return True
        return False

    async def heal_all(self) -> None:
        self.armed = False
        for watcher in self._watchers:
            watcher.cancel()
        if self._sightings and not self._trial.recorder.sealed:
            await self._sightings.review()
        async with self._changing:
            for plan in self._in("delayed"):
                plan.phase, plan.due = "over", None
            for plan in self._in("active"):
                await self._heal(plan)

    def _in(self, phase: str) -> list[_Plan]:
        return [plan for plan in self._plans if plan.phase == phase]

    def _paces(self, plan: _Plan, point: str) -> bool:
        return plan.phase == "active" and plan.disruption.paces(point)

    def _awaits(self, plan: _Plan, target: str, point: str, by: Try) -> bool:
        at = plan.at
        if not (self.armed and plan.phase == "armed" and at and at.point == point):
            return False
        if target == QUEUED and (at.after or not plan.disruption.lands_early):
            return False
        if target == GONE and at.task and not at.after:  # it would strike some later task instead
            return False
        if point in _POINTS_ON_ANY_TARGET:
            # They mean the fault's own target if it has such points, and otherwise the warehouse or any service.
            sources = self._relayed if point == "connect" else (*self._trial.project.services, "execution-api")
            if target != plan.fault.target and (plan.fault.target in sources or target == "execution-api"):
                return False
        return plan.fault.at is None or _names(at, by)

    async def _land(self, plan: _Plan, held: bool) -> Release:
        hit, fault, index = plan.hit, plan.fault, plan.disruption.index
        plan.phase, plan.due = "active", None
        cut = hit if held else None
        self.record(
            FaultLanded(
                fault=index,
                on=hit.by if hit else None,
                point=hit.point if hit else None,
                statement=cut.statement if cut else "",
                recent=cut.recent if cut else (),
                note=(cut.note if cut else "") or plan.disruption.note,
            )
        )
        for by in self._trial.wiring.connected(fault.target):
            self.touch(index, by)
        release = await plan.disruption.inject(hit)
        spent = held and hit is not None and hit.target == fault.target and release is Release.CLOSE
        if fault.duration is not None:
            plan.due = self._clock.now() + fault.duration
        elif plan.disruption.breaks_airflow and fault.kind in NETWORK_KINDS and not spent:
            plan.due = self._clock.now() + _TWO_HEARTBEATS  # no relay shows when it has taken effect
        elif spent or not plan.disruption.lasts or plan.disruption.breaks_airflow:
            await self._heal(plan)
        self._trial.recorder.notify()
        return release

    async def _heal(self, plan: _Plan) -> None:
        plan.phase, plan.due = "over", None
        for task in self._trial.tracker.tasks_in(("up_for_reschedule",)):
            task.pokes = 1  # those during the fault were not in vain: the next may succeed
        await plan.disruption.heal()
        self.record(FaultHealed(fault=plan.disruption.index))

    async def _heal_spent(self, by: Try, target: str | None = None) -> None:
        """A fault with no `for` heals once it has taken effect."""
        async with self._changing:
            for plan in self._in("active"):
                spent = target in (None, plan.fault.target) and plan.has_bitten(by, self._ended)
                if spent and plan.fault.duration is None:
                    await self._heal(plan)


def _names(at: At, by: Try) -> bool:
    in_run = by.run == at.dag if at.dag else (by.run == MAIN or at.task is None)
    return in_run and at.task in (None, by.task) and at.map_index in (None, by.map_index) and at.try_number == by.number

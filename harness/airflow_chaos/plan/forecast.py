"""The course that a scenario will take, for the tasks that its faults strike.

Only a run shows which tasks use the warehouse or a service, so a task is taken to use what its own faults target.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from airflow_chaos.checks.retry_model import wait_after
from airflow_chaos.checks.touch import AIRFLOW_PARTS
from airflow_chaos.dagspec import DagSpec
from airflow_chaos.frozen import Frozen
from airflow_chaos.scenario.durations import format_duration
from airflow_chaos.scenario.model import At, Fault, Scenario
from airflow_chaos.wording import count, tries

DRIFT_PER_TRY = 5  # seconds that a try may take to start and fail, on a busy machine
_MOST_TRIES = 200


class Step(Frozen):
    at_s: float
    what: str


class TaskForecast(Frozen):
    state: Literal["success", "failed"]
    tries: int
    waits_s: tuple[float, ...]


class Forecast(Frozen):
    name: str
    dag: str
    steps: tuple[Step, ...] = ()
    tasks: dict[str, TaskForecast] = {}
    unstable: bool = False  # an outage ends so near a retry that the result can differ between runs
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def forecast(scenario: Scenario, dag: DagSpec, stored_date: datetime, try_takes: float) -> Forecast:
    if reasons := [reason for fault in scenario.faults if (reason := _unpredictable(fault, dag, try_takes))]:
        return Forecast(name=scenario.name, dag=dag.id, notes=tuple(f"Not predicted: {it}." for it in reasons))
    course = _Course(dag, stored_date, try_takes)
    for fault in scenario.faults:
        course.add(fault)
    course.follow()
    if not scenario.faults:
        course.notes.append("It has no faults.")
    return Forecast(
        name=scenario.name,
        dag=dag.id,
        steps=tuple(sorted(course.steps, key=lambda step: step.at_s)),
        tasks=course.tasks,
        unstable=bool(course.close_calls),
        notes=tuple(course.notes),
        warnings=(*course.close_calls.values(), *_contradictions(scenario, course.tasks)),
    )


def _unpredictable(fault: Fault, dag: DagSpec, try_takes: float) -> str | None:
    at, name = fault.at or At(), f'"{fault.describe()}"'
    if fault.target in AIRFLOW_PARTS or (fault.target == "task" and fault.kind != "kill"):
        return f"what {name} does depends on Airflow's version and timers"
    if fault.kind == "clear" and fault.at:
        return f"{name} interrupts the run"
    if at.dag:
        return f"{name} lands in another run"
    if fault.target != "run" and (task := _struck_by(fault, dag)) and dag.tasks[task].has_retry_policy:
        return f"`{task}` has a retry policy"
    if fault.target not in ("task", "run") and at.point == "end":
        return f"{name} strikes whichever task comes next"
    if at.after and _lands_after(at, try_takes) >= try_takes:
        return f"{name} may land after the try has ended. Say how long one takes, with --try-takes"
    return None


def _struck_by(fault: Fault, dag: DagSpec) -> str | None:
    return (fault.at and fault.at.task) or next(iter(dag.tasks), None)


def _lands_after(at: At, try_takes: float) -> float:
    """A task is taken to connect as it starts, and to write as it ends."""
    return at.after + (0 if at.point in ("start", "connect") else try_takes)


@dataclass
class _Course:
    dag: DagSpec
    stored_date: datetime
    try_takes: float
    faults: dict[str, list[Fault]] = field(default_factory=dict)  # by task
    outages: list[tuple[Fault, float, float]] = field(default_factory=list)  # when each lands and heals
    steps: list[Step] = field(default_factory=list)
    tasks: dict[str, TaskForecast] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    close_calls: dict[float, str] = field(default_factory=dict)  # by the end of the outage

    def add(self, fault: Fault) -> None:
        if fault.target == "run":
            again = (
                "The run ends, is cleared and runs again." if fault.kind == "clear" else "A second run goes with it."
            )
            self.notes.append(again)
        elif fault.kind in ("latency", "throttle"):
            self.notes.append(f'"{fault.describe()}" fails no try, unless the task has a timeout.')
        elif task := _struck_by(fault, self.dag):
            self.faults.setdefault(task, []).append(fault)
            if len(self.dag.tasks) > 1 and not (fault.at and fault.at.task):
                self.notes.append(f'"{fault.describe()}" names no task, and is taken to strike the first, `{task}`.')

    def follow(self) -> None:
        ends: dict[str, float | None] = {}  # None unless it succeeds
        for name, task in self.dag.tasks.items():
            upstream = [ends[other] for other in task.upstream]
            start = max((end for end in upstream if end is not None), default=0)
            if None in upstream:
                ends[name] = None
                if name in self.faults:
                    self.notes.append(f"`{name}` follows a task that does not succeed, so its faults may never land.")
            else:
                ends[name] = self._follow_task(name, start) if name in self.faults else start + self.try_takes

    def _follow_task(self, name: str, now: float) -> float | None:
        waits: list[float] = []
        for number in itertools.count(1):
            now, failed = self._follow_try(name, number, now)
            if not failed or number > self.dag.tasks[name].retries:
                break
            if number == _MOST_TRIES:
                self.notes.append(f"`{name}` is still retrying after {tries(number)}, where the prediction stops.")
                return None
            waits.append(wait_after(self.dag, name, number, self.stored_date))
            self._step(now, f"try {number} of `{name}` fails, and waits {format_duration(waits[-1])}")
            now += waits[-1]
        self._step(now, f"try {number} of `{name}` {'fails, with no retry left' if failed else 'succeeds'}")
        self.tasks[name] = TaskForecast(state="failed" if failed else "success", tries=number, waits_s=tuple(waits))
        for fault in self.faults[name]:
            if fault.at and fault.at.try_number > number:
                self.notes.append(f'"{fault.describe()}" never lands: `{name}` ends after {tries(number)}.')
        return None if failed else now

    def _follow_try(self, name: str, number: int, start: float) -> tuple[float, bool]:
        """When it ends, and whether it fails."""
        targets = {fault.target for fault in self.faults[name]}
        blows: list[tuple[float, float, Fault]] = []  # when each fault meets the try, and when it heals
        for fault, lands, heals in self.outages:
            if fault.target in targets:
                self._mind_the_gap(name, number, start, heals)
                blows += [(start, heals, fault)] if lands <= start < heals else []
        for fault in self.faults[name]:
            if (at := fault.at or At()).try_number == number:
                lands = start + _lands_after(at, self.try_takes)
                heals = lands + (fault.duration or 0)
                blows.append((lands, heals, fault))
                self._step(lands, fault.describe())
                if fault.duration:
                    self.outages.append((fault, lands, heals))
                    self._step(heals, f"`{fault.target}` is back")
        # A hung connection is closed when its fault heals, and a paused server goes on.
        failures = [heals if it.kind == "hang" else meets for meets, heals, it in blows if it.kind != "pause"]
        paused = max((heals - meets for meets, heals, it in blows if it.kind == "pause"), default=0)
        end = min(failures, default=start + self.try_takes + paused)
        timeout = self.dag.tasks[name].execution_timeout
        return (start + timeout, True) if timeout and start + timeout < end else (end, bool(failures))

    def _mind_the_gap(self, name: str, number: int, start: float, heals: float) -> None:
        gap, margin = heals - start, DRIFT_PER_TRY * (number - 1)
        if abs(gap) < margin:
            when = f"{format_duration(abs(gap))} {'after' if gap > 0 else 'before'}" if gap else "just as"
            self.close_calls.setdefault(
                heals,
                f"Unstable: the outage ends {when} try {number} of `{name}` starts, which is too near to tell whether "
                f"that try will fail. Change `for`, to leave {count(margin, 'second')} or more between them.",
            )

    def _step(self, at: float, what: str) -> None:
        self.steps.append(Step(at_s=at, what=what))


def _contradictions(scenario: Scenario, tasks: dict[str, TaskForecast]) -> Iterator[str]:
    if any(fault.kind == "clear" for fault in scenario.faults):
        return
    for name, predicted in tasks.items():
        expected = scenario.expect.tasks.get(name)
        if expected and expected.state not in (None, predicted.state):
            yield f"`expect` has `{name}` end {expected.state}, but it is predicted to end {predicted.state}."
        elif expected and expected.tries not in (None, predicted.tries):
            yield f"`expect` gives `{name}` {tries(expected.tries or 0)}, but the prediction is {predicted.tries}."

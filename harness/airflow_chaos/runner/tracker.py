"""Follows a scenario's runs through the journal, and records them the same way on every Airflow version."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from airflow_chaos.history import RetryPlanned, RunCreated, RunState, TaskState, Try
from airflow_chaos.rest.journal import Entry
from airflow_chaos.runner.recorder import Recorder

Role = Literal["main", "earlier", "overlap", "triggered"]
AT_WORK = ("running", "deferred", "restarting", "awaiting_input")
WANTING_A_SLOT = ("scheduled", "queued")
WAITING = ("up_for_retry", "up_for_reschedule")
# Airflow 3.4 raises the try number as soon as a try ends, and the others when the next is scheduled.
_STATES_THAT_NAME_THEIR_TRY = (*WANTING_A_SLOT, "running", "deferred", "success")


@dataclass
class Task:
    of: Try
    state: str = "none"
    since: float = 0  # scenario time
    since_wall: float = 0
    due: float | None = None  # when its wait ends, once Airflow has said
    ended: float | None = None  # Unix time at which its last try ended
    pokes: int = 0


@dataclass
class Run:
    label: str
    role: Role
    dag: str
    run_id: str
    date_offset: int = 0  # microseconds that make its stored logical date unique
    state: str = "queued"
    created: bool = False
    began: float = 0  # scenario time
    changed_at: float = 0  # Unix time by which its last change was committed
    looked_at: float = 0  # Unix time at which the scheduler's last pass began
    tasks: dict[tuple[str, int], Task] = field(default_factory=dict)

    @property
    def ended(self) -> bool:
        return self.state in ("success", "failed")

    def task(self, name: str, map_index: int) -> Task:
        if (name, map_index) not in self.tasks:
            self.tasks[name, map_index] = Task(Try(run=self.label, task=name, map_index=map_index, number=0))
        return self.tasks[name, map_index]

    def tasks_in(self, states: tuple[str, ...]) -> list[Task]:
        return [task for task in self.tasks.values() if task.state in states]


class Tracker:
    def __init__(self, recorder: Recorder, real_time: bool, sampled: bool = False) -> None:
        self._recorder, self._real_time, self._sampled = recorder, real_time, sampled
        self.runs: dict[tuple[str, str], Run] = {}

    def add(self, name: str, role: Role, dag: str, run_id: str, date_offset: int = 0) -> Run:
        namesakes = sum(run.label.partition("#")[0] == name for run in self.runs.values())
        label = f"{name}#{namesakes + 1}" if namesakes else name
        self.runs[dag, run_id] = Run(label, role, dag, run_id, date_offset)
        return self.runs[dag, run_id]

    def labelled(self, label: str) -> Run | None:
        return next((run for run in self.runs.values() if run.label == label), None)

    def unfinished(self) -> list[Run]:
        return [run for run in self.runs.values() if not run.ended]

    def tasks_in(self, states: tuple[str, ...]) -> Iterator[Task]:
        return (task for run in self.unfinished() for task in run.tasks_in(states))

    def apply(self, entry: Entry) -> None:
        run = self.runs[entry.dag, entry.run_id]
        if entry.looked is not None:
            run.looked_at = entry.looked
            self._recorder.notify()
        elif entry.task is None:
            self._run_changed(run, entry)
        elif entry.waited is not None:
            of = Try(run=run.label, task=entry.task, map_index=entry.map_index, number=entry.number)
            self._recorder.record(RetryPlanned(of=of, wait=entry.waited, measured=True))
        else:
            self._task_changed(run, run.task(entry.task, entry.map_index), entry)

    def plan_retry(self, task: Task, wait: float, since: float, policy_wait: float | None, wall: float = 0) -> None:
        if task.state == "up_for_retry" and task.due is None:
            task.due = task.since - max(task.since_wall - since, 0) + wait  # callbacks can run in between
            self._recorder.record(RetryPlanned(of=task.of, wait=wait, since=since, policy_wait=policy_wait, wall=wall))

    def _ago(self, entry: Entry) -> float:
        return entry.read_at - entry.at if self._sampled else 0

    def _run_changed(self, run: Run, entry: Entry) -> None:
        if not run.created:
            run.created = True
            date = datetime.fromisoformat(entry.date) if entry.date else None
            self._recorder.record(
                RunCreated(
                    run=run.label, role=run.role, dag=run.dag, run_id=run.run_id, stored_date=date, wall=entry.at
                ),
                self._ago(entry),
            )
        run.state, run.changed_at = entry.state or "queued", entry.read_at
        if run.state == "running":
            run.began = self._recorder.clock.now()
        self._recorder.record(RunState(run=run.label, state=run.state, wall=entry.at), self._ago(entry))

    def _task_changed(self, run: Run, task: Task, entry: Entry) -> None:
        task.ended = entry.ended or task.ended
        if entry.archived:  # its successor's row tells what became of it
            return
        state = entry.state or "none"
        if state != task.state or (self._sampled and entry.number != task.of.number):
            clock = self._recorder.clock
            if state == "scheduled" and task.due is not None and not self._real_time:
                clock.advance_to(task.due)  # a short wait can pass on the wall while the clock stands still
            if state in _STATES_THAT_NAME_THEIR_TRY or self._sampled:
                task.of = task.of.model_copy(update={"number": entry.number})
            task.pokes += state == "up_for_reschedule"
            task.state, task.since, task.since_wall, task.due = state, clock.now(), entry.at, None
            run.changed_at = entry.read_at
            change = TaskState(of=task.of, state=state, wall=entry.at, observed=entry.observed)
            self._recorder.record(change, self._ago(entry))
        if entry.retry_at is not None:
            since = task.ended or entry.at
            self.plan_retry(task, entry.retry_at - since, since, entry.policy_wait, entry.at)

"""A history sorted by task instance and try, in one pass, so that every check stays linear.

A position is an event's index in the history.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from airflow_chaos.dagspec import DagSpec, TaskSpec
from airflow_chaos.history import (
    MAIN,
    CallbackRan,
    Cleared,
    CodeEnded,
    CodeStarted,
    Committed,
    Contacted,
    E,
    Event,
    History,
    RetryPlanned,
    RunCreated,
    RunState,
    Settled,
    TaskState,
    Try,
)

FINISHED = frozenset({"success", "failed", "skipped", "upstream_failed", "removed"})
TRY_FAILED = frozenset({"failed", "up_for_retry"})
FAILED = frozenset({"failed", "upstream_failed"})


@dataclass(slots=True)
class Step:
    """One transition of a task instance."""

    position: int
    event: TaskState
    previous: str
    cleared: bool  # a clear accounts for it
    following: "Step | None" = None

    @property
    def state(self) -> str:
        return self.event.state

    @property
    def number(self) -> int:
        return self.event.of.number


@dataclass(slots=True)
class Attempt:
    """All that was seen of one try."""

    of: Try
    first: int  # position
    last: int  # the position of its last transition, or of its code's end
    began: int | None = None  # the position at which it started to run
    states: set[str] = field(default_factory=set)
    ended: CodeEnded | None = None
    broke: int | None = None  # the position at which its code first raised or died
    contacts: set[str] = field(default_factory=set)
    commits: list[Committed] = field(default_factory=list)
    plans: list[RetryPlanned] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return not self.states.isdisjoint(TRY_FAILED)

    @property
    def error(self) -> str:
        if self.ended is None:
            return ""
        return self.ended.error or ("its process died" if self.ended.outcome == "died" else "")


@dataclass(slots=True)
class Instance:
    of: Try
    run: RunCreated
    spec: TaskSpec | None  # None if the history does not describe its DAG
    steps: list[Step] = field(default_factory=list)
    attempts: dict[int, Attempt] = field(default_factory=dict)
    callbacks: list[tuple[int, str]] = field(default_factory=list)  # position, kind
    last_clear: int = -1  # the position of the last Cleared that reset it

    def steps_before(self, position: int) -> list[Step]:
        return [step for step in self.steps if step.position < position]

    def state_at(self, position: int) -> str:
        return next((step.state for step in reversed(self.steps) if step.position < position), "none")


class Digest(History):
    """A snapshot: events that are appended to the history later are not in it."""

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self.end = len(self._events)
        self._dags = self._with_mapped_groups() if self.start.sampled else self.start.dags
        self.runs: dict[str, RunCreated] = {}
        self._placed: dict[type[Event], list[tuple[int, Event]]] = defaultdict(list)
        self._tasks: dict[tuple[str, str], dict[int, Instance]] = {}
        self._clears: dict[tuple[str, str], int] = {}
        for position, event in enumerate(self._events):
            self._placed[type(event)].append((position, event))
            self._take(position, event)
        self.settled = next((position for position, _ in self.placed(Settled)), self.end)

    @classmethod
    def of(cls, history: History) -> "Digest":
        return history if isinstance(history, Digest) else cls(history)

    def placed(self, kind: type[E]) -> list[tuple[int, E]]:
        """The events of exactly this type, with their positions."""
        return cast("list[tuple[int, E]]", self._placed.get(kind, []))

    def each(self, kind: type[E]) -> list[E]:
        return [event for _, event in self.placed(kind)]

    @cached_property
    def instances(self) -> list[Instance]:
        """By run, upstream first."""
        return [mapped[index] for mapped in self._tasks.values() for index in sorted(mapped)]

    @cached_property
    def attempts(self) -> list[Attempt]:
        """In order, without those of earlier dates, which no fault is meant for."""
        judged = (instance for instance in self.instances if instance.run.role != "earlier")
        return sorted((attempt for each in judged for attempt in each.attempts.values()), key=lambda a: a.first)

    @cached_property
    def steps(self) -> list[tuple[Step, Instance]]:
        """Every transition, in order."""
        steps = ((step, instance) for instance in self.instances for step in instance.steps)
        return sorted(steps, key=lambda pair: pair[0].position)

    @cached_property
    def failures(self) -> list[tuple[Step, Instance]]:
        """Every final failure, in order."""
        return [(step, instance) for step, instance in self.steps if step.state == "failed"]

    def instances_at(self, position: int) -> list[Instance]:
        return [instance for run, task in self._tasks for instance in self._instances_of(run, task, position)]

    def _instances_of(self, run: str, task: str, position: int) -> list[Instance]:
        """The task's instances before this position. Expanded ones take the place of a mapped task's -1."""
        mapped = self._tasks.get((run, task), {})
        expanded = [
            instance
            for index, instance in sorted(mapped.items())
            if index >= 0 and instance.steps and instance.steps[0].position < position
        ]
        return expanded or ([mapped[-1]] if -1 in mapped else [])

    def instance(self, of: Try) -> Instance:
        mapped = self._tasks.setdefault((of.run, of.task), {})
        if of.map_index not in mapped:
            dag = self.dag(of.run)
            mapped[of.map_index] = Instance(of, self.runs[of.run], dag.tasks.get(of.task) if dag else None)
        return mapped[of.map_index]

    def attempt(self, of: Try) -> Attempt | None:
        return self.instance(of).attempts.get(of.number)

    def dag(self, run: str) -> DagSpec | None:
        return self._dags.get(self.runs[run].dag)

    def run_state(self, position: int, run: str = MAIN) -> RunState | None:
        """The run's last change of state before this position."""
        changes = reversed(self.placed(RunState))
        return next((event for at, event in changes if at < position and event.run == run), None)

    def state_of_run(self, position: int, run: str = MAIN) -> str | None:
        change = self.run_state(position, run)
        return change.state if change else None

    def clean_label(self, of: Try) -> str:
        """What the clean run calls this instance. It has no overlapping run, and triggers each DAG afresh."""
        run = self.runs[of.run]
        name = {"overlap": MAIN, "triggered": run.dag}.get(run.role, run.run)
        if name == of.run or (self.start.clean and of.label in self.start.clean.tasks):
            return of.label
        return of.model_copy(update={"run": name}).label

    def _with_mapped_groups(self) -> dict[str, DagSpec]:
        """The REST API does not call a task mapped when its group is, but its instances show it."""
        mapped = {event.of.task for event in self.all(TaskState) if event.of.map_index >= 0}
        (dag,) = self.start.dags.values()
        tasks = {name: it.model_copy(update={"mapped": it.mapped or name in mapped}) for name, it in dag.tasks.items()}
        return {dag.id: dag.model_copy(update={"tasks": tasks})}

    def _take(self, position: int, event: Event) -> None:
        if type(event) is RunCreated:
            self.runs[event.run] = event
            for task in dag.tasks if (dag := self.dag(event.run)) else ():
                self.instance(Try(run=event.run, task=task, number=0))
        elif type(event) is Cleared:
            self._clears.update({(event.run, task): position for task in event.tasks})
        elif type(event) is CallbackRan:
            self.instance(event.of).callbacks.append((position, event.kind))
        elif type(event) is TaskState:
            self._take_transition(position, event)
        elif type(event) is CodeStarted:
            attempt = self._attempt(position, event.of)
            attempt.began = attempt.began or position
        elif type(event) is CodeEnded:
            attempt = self._attempt(position, event.of)
            attempt.last = position
            if event.outcome in ("raised", "died"):
                attempt.broke = attempt.broke or position
            # A process that dies after its code has raised does not change why the try failed.
            if event.outcome != "died" or not attempt.ended or attempt.ended.outcome != "raised":
                attempt.ended = event
        elif type(event) is Contacted:
            self._attempt(position, event.of).contacts.add(event.target)
        elif type(event) is Committed:
            self._attempt(position, event.of).commits.append(event)
        elif type(event) is RetryPlanned:
            self._attempt(position, event.of).plans.append(event)

    def _attempt(self, position: int, of: Try) -> Attempt:
        attempts = self.instance(of).attempts
        if of.number not in attempts:
            attempts[of.number] = Attempt(of, first=position, last=position)
        return attempts[of.number]

    def _take_transition(self, position: int, event: TaskState) -> None:
        instance = self.instance(event.of)
        last = instance.steps[-1] if instance.steps else None
        previous = last.state if last else "none"
        if event.state == previous and (not last or last.number == event.of.number):
            return
        clear = self._clears.get((event.of.run, event.of.task), -1)
        # A task that triggers a run may clear it too (reset_dag_run), and the harness is not told.
        cleared = event.state in ("none", "restarting") and (
            clear > instance.last_clear or instance.run.role == "triggered"
        )
        step = Step(position, event, previous, cleared)
        if last:
            last.following = step
        instance.steps.append(step)
        if event.state == "none":
            instance.last_clear = clear
        if event.of.number and not (event.state == "none" and previous in FINISHED):
            attempt = self._attempt(position, event.of)
            attempt.last = position
            attempt.states.add(event.state)
            if event.state == "running":
                attempt.began = attempt.began or position

"""Stands in for the agent and the tap where there are none: lands faults, and finds their bite, by task states."""

from typing import TYPE_CHECKING

from airflow_chaos.gate import Hit
from airflow_chaos.history import Event, FaultHealed, FaultLanded, TaskState, Try
from airflow_chaos.runner.tracker import WANTING_A_SLOT
from airflow_chaos.scenario.vocabulary import LASTING_KINDS

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

# Where a try was when it was sighted, in place of a hit's target.
QUEUED, RUNNING, GONE = "a queued task", "a running task", "a task that has ended"
_LOST = ("up_for_retry", "failed", "none")
_NOISE = 2  # seconds; a try counts as slowed only if it takes twice its usual time, and this much more


class Tries:
    """When each try began and ended, in Unix time."""

    def __init__(self) -> None:
        self.began: dict[Try, float] = {}
        self.ended: dict[Try, TaskState] = {}

    def take(self, event: Event) -> bool:
        """Whether the event ends a try that had been queued."""
        if not isinstance(event, TaskState) or event.of in self.ended:
            return False
        if event.state in ("queued", "running"):
            self.began[event.of] = event.wall
        elif event.state in (*_LOST, "success") and event.of in self.began:
            self.ended[event.of] = event
        return event.of in self.ended

    def seconds(self, of: Try) -> float:
        return self.ended[of].wall - self.began[of]


class Sightings:
    def __init__(self, trial: "Trial") -> None:
        self._trial, self._read = trial, 0
        self._tries, self._clean = Tries(), Tries()
        self._landed: dict[int, float] = {}
        self._healed: dict[int, float] = {}
        for event in trial.reference.events if trial.reference else ():
            self._clean.take(event)

    async def review(self) -> None:
        events = self._trial.recorder.events
        while self._read < len(events):
            event = events[self._read]
            self._read += 1
            if isinstance(event, FaultLanded):
                self._landed[event.fault] = event.wall
            elif isinstance(event, FaultHealed):
                self._healed[event.fault] = event.wall
            elif isinstance(event, TaskState):
                await (self._ended(event) if self._tries.take(event) else self._sighted(event))

    async def _sighted(self, event: TaskState) -> None:
        run = self._trial.tracker.labelled(event.of.run)
        if run and not run.ended and event.state in (*WANTING_A_SLOT, "running"):
            task = run.task(event.of.task, event.of.map_index)
            if task.of == event.of and task.state in (*WANTING_A_SLOT, "running"):
                await self._trial.faults.reached(
                    Hit(RUNNING if event.state == "running" else QUEUED, "start", event.of)
                )
            elif event.state == "running":
                await self._trial.faults.reached(Hit(GONE, "start", event.of))

    async def _ended(self, end: TaskState) -> None:
        for index, landed in self._landed.items():
            overlaps = landed <= end.wall and self._tries.began[end.of] <= self._healed.get(index, end.wall)
            if overlaps and self._suffered(end, self._trial.scenario.faults[index].kind):
                self._trial.faults.touch(index, end.of)
        await self._trial.faults.try_ended(end.of)

    def _suffered(self, end: TaskState, kind: str) -> bool:
        usual = self._clean.ended.get(end.of)
        if end.state in _LOST:
            return usual is None or usual.state not in _LOST
        slowed = usual and self._tries.seconds(end.of) > 2 * self._clean.seconds(end.of) + _NOISE
        return bool(slowed) and kind in LASTING_KINDS

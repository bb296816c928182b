"""Rebuilds one task instance's course from looks at it and from its list of tries. Times are by Airflow's clocks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from airflow_chaos.checks.digest import FINISHED
from airflow_chaos.stack.attach.api import Json
from airflow_chaos.stack.attach.dags import moment

_STAGES = ("scheduled", "queued", "running")
_BETWEEN_TRIES = (*FINISHED, "none", "up_for_retry")


def unix_time(text: str | None) -> float | None:
    return when.timestamp() if (when := moment(text)) else None


@dataclass(frozen=True)
class Record:
    """A task instance, or one of its tries."""

    number: int
    state: str
    max_tries: int = 0
    times: tuple[float | None, ...] = (None, None, None)  # of each of the stages
    ended: float | None = None
    retry_at: float | None = None
    successor: bool = False  # Airflow 3.4's fresh row for the next try, which says nothing of the last

    @classmethod
    def of(cls, row: Json) -> Self:
        return cls(
            number=row["try_number"],
            state=row["state"] or "none",
            max_tries=row["max_tries"],
            times=tuple(unix_time(row.get(key)) for key in ("scheduled_when", "queued_when", "start_date")),
            ended=unix_time(row["end_date"]),
            retry_at=unix_time(row.get("retry_at")),
        )

    def numbered_as_before_3_4(self) -> Self:
        """Airflow 3.4 raises the number as soon as a try ends, and the others when the next is scheduled."""
        waits = self.state in ("none", "up_for_retry")
        never_ran = self.state in ("upstream_failed", "skipped", "removed") and self.times[1] is None
        return replace(self, number=self.number - 1, successor=True) if self.number and (waits or never_ran) else self


@dataclass(frozen=True)
class Change:
    number: int
    state: str
    at: float | None = None
    observed: bool = True
    ended: float | None = None
    retry_at: float | None = None
    waited: float | None = None  # from the end of try `number` until its retry was under way


class Course:
    def __init__(self) -> None:
        self.number, self.state = 0, "none"
        self._stages = 0  # how many of them this try has been through
        self._last_end: float | None = None  # a row keeps the times of the last try until it has new ones
        self._waiting: int | None = None  # the failed try whose wait has yet to be measured
        self._retry_at: float | None = None

    def needs_tries(self, now: Record) -> bool:
        """Whether a try ended unseen, or its row is no longer the one listed."""
        return now.number > self.number + (self.state in _BETWEEN_TRIES) or (
            now.successor and (now.number, now.state) != (self.number, self.state)
        )

    def advance(self, now: Record, tries: Mapping[int, Record]) -> Iterator[Change]:
        for number in range(max(self.number, 1), now.number + 1):
            record = now if number == now.number and not now.successor else tries.get(number)
            if number > self.number:
                if self.state in FINISHED:
                    yield self._move("none", observed=False)
                self.number, self._stages = number, 0
            elif self.state in _BETWEEN_TRIES:
                continue
            if record:
                yield from self._through_stages(record, seen=record is now)
            if number < now.number:
                retried = record and record.state in ("failed", "up_for_retry") and number <= record.max_tries
                yield self._end_try("up_for_retry" if retried else "none", record, observed=False)
        if now.state != self.state or (now.state in _BETWEEN_TRIES and self._stages):
            record = tries.get(now.number) if now.successor else now
            yield self._end_try(now.state, record) if now.state in _BETWEEN_TRIES else self._move(now.state)
        if self.state == "up_for_retry" and now.retry_at not in (None, self._retry_at):
            self._retry_at = now.retry_at
            yield Change(self.number, self.state, ended=self._last_end, retry_at=now.retry_at)

    def _through_stages(self, record: Record, seen: bool) -> Iterator[Change]:
        times = [at if at and at > (self._last_end or 0) else None for at in record.times]
        if record.state in _STAGES:
            reached = _STAGES.index(record.state) + 1
        else:  # an empty operator has a start, but is never queued
            reached = 0 if times[1] is None else 2 if times[2] is None else 3
        for index in range(self._stages, reached):
            stage = _STAGES[index]
            at = next(filter(None, times[index:reached]), None)
            yield self._move(stage, at, observed=seen and stage == record.state)
        self._stages = max(self._stages, reached)
        if self._waiting and self._last_end and (resumed := next(filter(None, times), None)):
            yield Change(self._waiting, self.state, waited=resumed - self._last_end)
            self._waiting = None

    def _end_try(self, state: str, record: Record | None, observed: bool = True) -> Change:
        ended = record.ended if record else None
        self._waiting = self.number if state == "up_for_retry" and ended else None
        self._last_end, self._stages = ended or self._last_end, 0
        return self._move(state, ended, observed)

    def _move(self, state: str, at: float | None = None, observed: bool = True) -> Change:
        self.state = state
        return Change(self.number, state, at, observed)

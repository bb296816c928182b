"""A scenario file. Every duration is in seconds."""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from airflow_chaos.scenario import vocabulary
from airflow_chaos.scenario.durations import format_duration, parse_duration
from airflow_chaos.scenario.mistakes import Mistake
from airflow_chaos.scenario.values import (
    Duration,
    Moment,
    Name,
    PositiveDuration,
    Several,
    Size,
    Written,
    one_of,
    typed,
    written_as,
)
from airflow_chaos.scenario.vocabulary import Point as Point

Count = Annotated[int, Field(ge=0)]
Ordinal = Annotated[int, Field(ge=1)]
State = Annotated[str, one_of(vocabulary.STATES, "state"), written_as("string", enum=list(vocabulary.STATES))]
Code = Annotated[str, one_of(vocabulary.CODES, "finding code"), written_as("string", enum=list(vocabulary.CODES))]


class Label(NamedTuple):
    """`load`, `load[2]`, `overlap/load` or `child_dag/load`."""

    run: str | None
    task: str
    map_index: int | None

    @classmethod
    def parse(cls, text: str) -> "Label":
        parts = re.fullmatch(r"(?:(.+)/)?(.+?)(?:\[([0-9]{1,9})\])?", text)
        return cls(parts[1], parts[2], int(parts[3]) if parts[3] else None) if parts else cls(None, text, None)

    def __str__(self) -> str:
        index = "" if self.map_index is None else f"[{self.map_index}]"
        return f"{self.run}/{self.task}{index}" if self.run else f"{self.task}{index}"


def _regular_expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        remedy = f"Python says: {error}. Put \\ before a character that is meant literally."
        raise Mistake("expected a regular expression, not", pattern, remedy=remedy) from None
    return pattern


class At(Written):
    """Where a fault lands."""

    task: Name | None = Field(None, description="By default, whichever task gets there first.")
    dag: Name | None = Field(None, description="A DAG that the run triggers, or `overlap` for the overlapping run.")
    map_index: Count | None = Field(None, description="One instance of a mapped task.")
    try_number: Ordinal = Field(1, alias="try")
    point: Point = "start"
    nth: Ordinal = Field(1, description="Land the nth time that the point is reached.")
    or_nearest: bool = Field(
        False, description="If a clean run never gets there, land at the nearest point it reaches."
    )
    statement: Annotated[str, AfterValidator(_regular_expression)] | None = Field(
        None, description="A regular expression, searched for in the SQL, request or path without regard to case."
    )
    after: Duration = Field(0, description="A delay between reaching the point and the fault.")

    @classmethod
    def _from_keys(cls, written: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(written.get("task"), str):
            return written
        label = Label.parse(written["task"])
        for key, part in (("dag", label.run), ("map_index", label.map_index)):
            if part is not None and str(written.setdefault(key, part)) != str(part):
                raise Mistake("this contradicts the task", written["task"], remedy="Keep one.", location=(key,))
        return written | {"task": label.task}

    @model_validator(mode="after")
    def _statement_has_a_point(self) -> Self:
        if self.statement is not None and self.point not in vocabulary.POINTS_WITH_STATEMENT:
            remedy = f"Set `point` to one of: {', '.join(vocabulary.POINTS_WITH_STATEMENT)}."
            raise Mistake("no statement is seen at the point", self.point, remedy=remedy, location=("statement",))
        return self

    def describe(self) -> str:
        text = f"{format_duration(self.after)} after {self.point}" if self.after else f"at {self.point}"
        if self.nth > 1:
            text += f" #{self.nth}"
        if self.task or self.dag or self.map_index is not None:
            text += f" of {Label(self.dag, self.task or 'any task', self.map_index)}"
        if self.try_number > 1:
            text += f" on try {self.try_number}"
        return f"{text} matching /{self.statement}/" if self.statement else text


class Fault(Written):
    """In a file, the kind is the key and the target is its value."""

    kind: Annotated[str, one_of(vocabulary.TARGETS, "kind of fault")]
    target: str  # for `clear: {task: ID}` the target is "run", and `task` is ID
    task: Name | None = None
    at: At | None = Field(
        None, description="By default, the run's first contact with the target; for `clear`, its end."
    )
    duration: PositiveDuration | None = Field(None, alias="for", description="Counted from when the fault lands.")
    delay: PositiveDuration = Field(1, description="For `latency`.")
    rate: Ordinal = Field(64, description="For `throttle`, in KB/s.")
    bytes: Size = Field(5, description="For `truncate`: how much passes before the cut.")
    status: int = Field(503, ge=400, le=599, description="For `error`.")

    @classmethod
    def _from_text(cls, written: Any) -> Any:
        if isinstance(written, str):
            raise Mistake("expected a kind and a target, such as `drop: warehouse`, not", written)
        return written

    @classmethod
    def _from_keys(cls, written: dict[str, Any]) -> dict[str, Any]:
        if "kind" in written:
            return written
        kind = _kind_among(written)
        target = written.pop(kind)
        _refuse_settings_of_other_kinds(kind, list(written))
        if "task" in written:
            raise Mistake("unknown key", "task", remedy="It belongs under 'at'.", location=("task",))
        if kind == "clear" and isinstance(target, dict) and list(target) == ["task"] and target["task"] is not None:
            return written | {"kind": kind, "target": "run", "task": target["task"]}
        if not isinstance(target, str):
            remedy = f"Write `{kind}: TARGET`, and the keys `at` and `for` below it, in line with `{kind}`."
            raise Mistake("expected the name of a target, not", target or "", remedy=remedy, location=(kind,))
        return written | {"kind": kind, "target": target}

    @model_validator(mode="after")
    def _follows_the_rules_of_its_kind(self) -> Self:
        kind, target = self.kind, self.target
        may_be_service = kind in vocabulary.SERVICE_KINDS and target not in vocabulary.BUILT_IN_TARGETS
        if target not in vocabulary.TARGETS[kind] and not may_be_service:
            raise self.wrong_target()
        if self.task is not None and kind != "clear":
            raise Mistake(f"only `clear` takes a task, not `{kind}`", remedy="Put the task under `at`.")
        _refuse_settings_of_other_kinds(kind, self._changed_settings())
        if self.duration is None and kind in vocabulary.LASTING_KINDS:
            raise Mistake(f"`{kind}` never ends by itself", remedy="Add how long it lasts, such as `for: 1m`.")
        if self.duration is not None and (target == "run" or (target == "task" and kind != "pause")):
            raise Mistake(f"`{kind}: {target}` takes no time", remedy="Remove `for`.", location=("for",))
        return self

    def wrong_target(self, services: tuple[str, ...] = ()) -> Mistake:
        remedy = {
            "clear": "For one task, write `clear: {task: ID}`.",
            "error": "It needs an HTTP service in chaos.yaml.",
        }
        choices = (*vocabulary.TARGETS[self.kind], *services)
        problem = f"`{self.kind}` has no target"
        return Mistake(problem, self.target, choices, remedy=remedy.get(self.kind, ""), location=(self.kind,))

    def _changed_settings(self) -> list[str]:
        return [name for name in vocabulary.SETTINGS if getattr(self, name) != Fault.model_fields[name].default]

    def describe(self) -> str:
        """Such as "drop warehouse for 1m at after_commit of load"."""
        setting = {
            "latency": f"of {format_duration(self.delay)} on",
            "throttle": f"to {self.rate} KB/s",
            "truncate": f"after {self.bytes} bytes",
            "error": f"{self.status} from",
        }.get(self.kind)
        target = self.target if self.task is None else f"task {self.task}"
        words = [self.kind, *((setting, target) if self.kind in ("latency", "error") else (target, setting))]
        words += [
            f"for {format_duration(self.duration)}" if self.duration else None,
            self.at.describe() if self.at else None,
        ]
        return " ".join(filter(None, words))


def _kind_among(keys: dict[str, Any]) -> str:
    kinds = [key for key in keys if key in vocabulary.TARGETS]
    if len(kinds) > 1:
        remedy = "Start each fault with its own `-`."
        raise Mistake(f"one fault cannot be both {kinds[0]!r} and", kinds[1], remedy=remedy, location=(kinds[1],))
    if kinds:
        return kinds[0]
    for key in keys:
        if key not in ("at", "for", *Fault.model_fields):
            raise Mistake("unknown kind of fault", key, vocabulary.TARGETS, location=(key,))
    raise Mistake("this fault has no kind", remedy="Begin it with one and its target, such as `drop: warehouse`.")


def _refuse_settings_of_other_kinds(kind: str, names: list[str]) -> None:
    for name in names:
        if (owner := vocabulary.SETTINGS.get(name, kind)) != kind:
            raise Mistake(f"`{name}` is a setting of `{owner}`, not of `{kind}`", remedy="Remove it.", location=(name,))


class Wait(Written):
    """A duration, or a range such as `30s..59s`."""

    low: Duration
    high: Duration

    @classmethod
    def _from_text(cls, written: Any) -> Any:
        if not isinstance(written, str | int | float):
            return written
        low, dots, high = written.partition("..") if isinstance(written, str) else (written, "", "")
        return {"low": parse_duration(low), "high": parse_duration(high if dots else low)}

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if self.low > self.high:
            low, high = format_duration(self.low), format_duration(self.high)
            raise Mistake("a range cannot descend:", f"{low}..{high}", remedy=f"Write {high}..{low}.")
        return self


class TaskExpectation(Written):
    state: State | None = Field(None, description="The final state.")
    tries: Count | None = None
    waits: Several[Wait] | None = Field(None, description="Each wait in up_for_retry, in order.")
    states: Several[State] | None = Field(None, description="`scheduled` and `queued` count only if they are named.")
    callbacks: dict[Literal["retry", "failure", "success"], Count] = Field({}, description="How often each is called.")


class TableExpectation(Written):
    rows: Count | None = None
    unique: Several[Name] = Field((), description="One key, made of these columns.")


class Expect(Written):
    run: Literal["success", "failed", "any"] = "success"
    finishes_within: PositiveDuration | None = Field(None, description="In scenario time.")
    tasks: dict[Name, TaskExpectation] = Field({}, description="A mapped task is `load` (every instance) or `load[2]`.")
    tables: dict[Name, TableExpectation] = Field({}, description="As the faults left them.")


class Scenario(Written):
    """One run of a DAG, the faults that it meets, and what is expected of it."""

    name: Name = Field(description="By default, the file's stem.")
    dag: Name
    logical_date: Moment | None = Field(None, description="UTC by default. Left out, the timetable's latest past run.")
    conf: Annotated[dict[str, Any], BeforeValidator(typed)] = Field({}, description="The run's conf.")
    faults: Several[Fault] = ()
    expect: Expect = Field(default_factory=Expect)
    known_failure: Several[Code] = Field((), description="The verdict is `caught` if these codes occur and no other.")
    serial: bool = Field(False, description="Run with no other scenario beside it.")
    earlier_dates: Several[Moment] = Field((), description="Logical dates to run first, with no faults.")
    tags: Several[Name] = ()

    @model_validator(mode="after")
    def _earlier_dates_are_earlier(self) -> Self:
        for index, moment in enumerate(self.earlier_dates):
            if moment in self.earlier_dates[:index]:
                raise Mistake("repeated date", moment.isoformat(), location=("earlier_dates", index))
            if self.logical_date and moment >= self.logical_date:
                problem = "expected a date before `logical_date`, not"
                raise Mistake(problem, moment.isoformat(), location=("earlier_dates", index))
        return self

"""What is compared of a scenario's course, with timing noise left out."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from airflow_chaos.results import Content, ScenarioResult
from airflow_chaos.wording import duration, task_of

Key = tuple[str, str]  # the aspect, and the task, table or file
_WAIT_NOISE = 0.5  # seconds; waits are Airflow's computed ones, so only rounding differs
_SUSPENDED = ("up_for_reschedule", "deferred")
# Where the first differs, so must these, and saying so again adds nothing.
IMPLIES = {"state": ("states",), "tries": ("states", "waits")}


def facts_of(result: ScenarioResult, with_output: bool) -> dict[Key, Any]:
    """A mapped task's instances form one sorted list, since a fault lands on whichever gets there first."""
    instances: dict[Key, list[Any]] = defaultdict(list)
    for label, task in result.tasks.items():
        values = {
            "state": task.state,
            "tries": task.tries,
            "states": _course(task.states_beside()),
            "waits": task.waits_s,
            "callbacks": tuple(sorted((kind, count) for kind, count in task.callbacks.items() if count)),
        }
        for aspect, value in values.items():
            instances[aspect, task_of(label)].append(value)
    facts: dict[Key, Any] = {("run", ""): result.run_state} | {key: sorted(it) for key, it in instances.items()}
    if with_output and result.clean:
        facts |= {("output", name): content for name, content in result.clean.output.items()}
    return facts


def _course(states: Sequence[str]) -> tuple[str, ...]:
    """How often a sensor pokes is a matter of timing."""
    course: list[str] = []
    for state in states:
        course.append(state)
        if state in _SUSPENDED and course[-4:-2] == course[-2:]:
            del course[-2:]
    return tuple(course)


def agree(aspect: str, one: Any, other: Any, same_date: bool) -> bool:
    if aspect == "waits" and one and other and list(map(len, one)) == list(map(len, other)):
        jitter = 0 if same_date else 0.5  # it hashes the logical date, and at most doubles a wait
        pairs = zip(chain(*one), chain(*other), strict=True)
        return all(math.isclose(a, b, rel_tol=jitter, abs_tol=_WAIT_NOISE) for a, b in pairs)
    return bool(one == other)


def describe(key: Key, before: Any, after: Any) -> str:
    aspect, subject = key
    if aspect == "run":
        return f"The run's state went from {before} to {after}."
    if aspect == "output":
        return " ".join(_describe_output(subject, before, after))
    if before is None or after is None:
        return f"The task `{subject}` is {'new' if before is None else 'gone'}."
    noun, spell = _WORDING[aspect]
    return f"The {noun} of `{subject}` went from {_each(before, spell)} to {_each(after, spell)}."


_WORDING: dict[str, tuple[str, Callable[[Any], str]]] = {
    "state": ("final state", str),
    "tries": ("tries", str),
    "states": ("states", lambda states: f"[{', '.join(states)}]"),
    "waits": ("waits", lambda waits: f"[{', '.join(map(duration, waits))}]"),
    "callbacks": ("callbacks", lambda calls: " and ".join(f"{count} {kind}" for kind, count in calls) or "none"),
}


def _each(values: Sequence[Any], spell: Callable[[Any], str]) -> str:
    if len(values) == 1:
        return spell(values[0])
    return ", ".join(f"{value} ({count} of {len(values)})" for value, count in Counter(map(spell, values)).items())


def _describe_output(name: str, before: Content | None, after: Content | None) -> Iterator[str]:
    if before is None or after is None:
        yield f"A clean run {'now writes' if before is None else 'no longer writes'} `{name}`."
        return
    if before.rows != after.rows and None not in (before.rows, after.rows):
        yield f"The rows that a clean run leaves in `{name}` went from {before.rows} to {after.rows}."
    if before.columns != after.columns:
        yield f"The columns of `{name}` went from [{', '.join(before.columns)}] to [{', '.join(after.columns)}]."
    elif before.ignored != after.ignored:
        differing = ", ".join(sorted(set(before.ignored) ^ set(after.ignored)))
        yield f"In `{name}`, {differing} is ignored on one side only, so the values could not be compared."
    elif (before.digest is None) != (after.digest is None):
        yield f"Two clean runs disagree on one side about `{name}`, so the values could not be compared."
    elif before.rows == after.rows or None in (before.rows, after.rows):
        yield f"A clean run leaves different values in `{name}`."

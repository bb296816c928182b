"""Lays a scenario out along an axis that gives short tries and long waits room alike."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from airflow_chaos.results import FaultResult, ScenarioResult, Span
from airflow_chaos.wording import count, duration, task_of

# Widths before they are scaled to the page. A stretch of d seconds gets log(1 + d), so five minutes get 5.7.
_NARROWEST_STRETCH = 0.1
_NARROWEST_TRY = 2.6
_TICK_GAP = 9  # percent

_WAITS = {"up_for_retry": "wait", "up_for_reschedule": "sleep", "deferred": "deferred", "awaiting_input": "awaiting"}
_ON_THE_WAY = ("scheduled", "queued", "restarting")
_NEVER_RAN = ("upstream_failed", "skipped", "removed", "failed", "success")
_MARKS = {"success": "✓", "failed": "✕", "upstream_failed": "⊘", "skipped": "↷", "removed": "↷"}


@dataclass(frozen=True)
class Bar:
    """`left` and `width` are percentages of the axis."""

    left: float
    width: float
    kind: str  # its CSS classes
    label: str = ""
    extra: str = ""  # shown after the label if there is room
    title: str = ""


@dataclass(frozen=True)
class Row:
    name: str
    outcome: str
    bars: list[Bar]


@dataclass(frozen=True)
class Chart:
    ticks: list[tuple[float, str]]
    faults: list[Row]
    tasks: list[Row]
    skips: list[Bar]
    recovery: Bar | None
    errors: list[tuple[str, str]]  # which tries, and what they raised
    folded: dict[str, list[str]]  # the tasks that have no row, by final state


class Axis:
    """Keeps order, and gives each instant at which something happened a place."""

    def __init__(self, instants: Iterable[float], tries: Iterable[Span]) -> None:
        self._times = sorted({0, *instants})
        widths = [_NARROWEST_STRETCH + math.log1p(end - start) for start, end in pairwise(self._times)]
        for span in sorted(tries, key=lambda span: span.end - span.start):
            first, last = bisect_left(self._times, span.start), bisect_left(self._times, span.end)
            width = sum(widths[first:last])
            if 0 < width < _NARROWEST_TRY:
                widths[first:last] = [part * _NARROWEST_TRY / width for part in widths[first:last]]
        total = sum(widths) or 1
        self._places = {
            time: round(100 * place / total, 2)
            for time, place in zip(self._times, accumulate(widths, initial=0.0), strict=True)
        }
        self.end = self._times[-1]

    def between(self, start: float, end: float) -> tuple[float, float]:
        """Left and width."""
        return self._places[start], round(max(self._places[end] - self._places[start], 0), 2)

    def ticks(self) -> list[tuple[float, str]]:
        ticks = [(0.0, duration(self._times[0]))]
        last = duration(self.end)
        for time, place in self._places.items():
            if ticks[-1][0] + _TICK_GAP <= place <= 100 - 1.5 * _TICK_GAP and duration(time) not in (
                ticks[-1][1],
                last,
            ):
                ticks.append((place, duration(time)))
        return [*ticks, (100, last)]


def chart(scenario: ScenarioResult, most_rows: int) -> Chart:
    timeline = scenario.timeline
    shown = _most_telling(scenario, most_rows)
    spans = [span for name in shown for span in timeline.tasks[name]]
    instants = [
        scenario.scenario_s,
        timeline.settled,
        *(time for span in spans for time in (span.start, span.end)),
        *(time for fault in scenario.faults for time in (fault.landed, fault.healed)),
        *(time for skip in timeline.skips for time in skip),
    ]
    axis = Axis((time for time in instants if time is not None), (span for span in spans if span.state == "running"))
    folded: dict[str, list[str]] = {}
    for name in timeline.tasks:
        if name not in shown:
            folded.setdefault(_final_state(scenario, name), []).append(name)
    settled = timeline.settled
    return Chart(
        ticks=axis.ticks(),
        faults=[_fault_row(fault, axis) for fault in scenario.faults],
        tasks=[Row(name, _outcome(scenario, name), list(_task_bars(timeline.tasks[name], axis))) for name in shown],
        skips=[
            Bar(*axis.between(start, end), "skip", f"» {duration(end - start)}", title="idle time, skipped")
            for start, end in timeline.skips
        ],
        recovery=None if settled is None else Bar(*axis.between(settled, axis.end), "recovery", "clear"),
        errors=[error for name in shown for error in _errors(name, timeline.tasks[name])],
        folded=folded,
    )


def _most_telling(scenario: ScenarioResult, limit: int) -> list[str]:
    """Upstream first. Tasks that a fault or a finding names have first claim, then those that behaved unusually."""
    tasks = scenario.timeline.tasks
    named = {fault.task for fault in scenario.faults} | {finding.task for finding in scenario.findings}
    usual = Counter(tuple(span.state for span in spans) for spans in tasks.values())

    def dullness(name: str) -> tuple[bool, int, bool]:
        states = tuple(span.state for span in tasks[name])
        return name not in named, usual[states], task_of(name) not in named

    # Of a crowd that cannot be shown whole, a few rows say as much as many.
    kept = set(sorted(tasks, key=dullness)[: limit if len(tasks) <= limit else min(limit, 12)])
    return [name for name in tasks if name in kept]


def _final_state(scenario: ScenarioResult, name: str) -> str:
    return scenario.tasks[name].state if name in scenario.tasks else "none"


def _outcome(scenario: ScenarioResult, name: str) -> str:
    task = scenario.tasks.get(name)
    if task is None:
        return ""
    return task.state + (f", {count(task.tries, 'try', 'tries')}" if task.tries > 1 else "")


def _errors(name: str, spans: Sequence[Span]) -> Iterator[tuple[str, str]]:
    tries: dict[str, list[int]] = {}
    for number, error in {span.try_number: span.error for span in spans if span.error}.items():
        tries.setdefault(error, []).append(number)
    for error, numbers in tries.items():
        yield f"{name}, {'try' if len(numbers) == 1 else 'tries'} {', '.join(map(str, numbers))}", error


def _fault_row(fault: FaultResult, axis: Axis) -> Row:
    name = f"{fault.kind} {fault.target}"
    if fault.landed is None:
        return Row(name, "never landed", [])
    healed = axis.end if fault.healed is None else fault.healed
    lasted = "never healed" if fault.healed is None else f"for {duration(healed - fault.landed)}"
    title = f"{fault.description}; landed at {duration(fault.landed)}"
    left, width = axis.between(fault.landed, healed)
    kind = "fault late" if left > 70 else "fault"  # a late one has its label on the left
    return Row(name, lasted, [Bar(left, width, kind, fault.point or "cut", title=title)])


def _task_bars(spans: Sequence[Span], axis: Axis) -> Iterator[Bar]:
    states = ["", *(span.state for span in spans), "running"]
    for span, before, after in zip(spans, states, states[2:], strict=False):
        place, length = axis.between(span.start, span.end), duration(span.end - span.start)
        length += "" if span.observed else " (not observed)"
        if span.state == "running":
            # As in Airflow's Gantt chart, a try has the colour of its outcome.
            outcome = "failed" if after == "up_for_retry" else after
            title = f"try {span.try_number}: {outcome}, {length} from {duration(span.start)}"
            yield Bar(*place, f"try s-{outcome}", f"{_MARKS.get(outcome, '')}{span.try_number}", f"· {length}", title)
        elif span.state in _WAITS:
            yield Bar(*place, f"wait s-{span.state}", length, _WAITS[span.state], f"{span.state}, {length}")
        elif span.state in _ON_THE_WAY:
            yield Bar(*place, f"thin s-{span.state}", title=f"{span.state}, {length}")
        elif span.state in _NEVER_RAN and before != "running":
            title = f"{span.state} at {duration(span.start)}"
            yield Bar(place[0], 0, f"dot s-{span.state}", _MARKS[span.state], title=title)

"""One scenario on both sides. A side may hold several runs of it, and a difference counts only if they all show it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from airflow_chaos.compare.facts import IMPLIES, Key, agree, describe, facts_of
from airflow_chaos.compare.model import Change, Kind, Note
from airflow_chaos.dagspec import Interval
from airflow_chaos.results import ScenarioResult
from airflow_chaos.wording import task_of

UNTESTED = ("inconclusive", "skipped")
Defects = dict[tuple[str, str, str | None], str]  # code, task and subject: the message


@dataclass
class Outcome:
    compared: int = 0
    changes: list[Change] = field(default_factory=list)
    failing_on_both: list[Note] = field(default_factory=list)
    not_judged: list[Note] = field(default_factory=list)
    unconfirmed: list[Note] = field(default_factory=list)


class Pair:
    def __init__(self, before: Sequence[ScenarioResult], after: Sequence[ScenarioResult], outcome: Outcome) -> None:
        self._every = before, after
        # A DAG that writes nothing on one side only has lost, or gained, all that was tested of it.
        idle = all(run.verdict == "skipped" for run in (*before, *after))
        untested = () if idle else UNTESTED
        self._before, self._after = ([run for run in side if run.verdict not in untested] for side in self._every)
        self._outcome = outcome
        self._same_date = len({run.interval.logical_date for run in (*before, *after) if run.interval}) < 2

    def compare(self) -> None:
        self._compare_intervals()
        self._compare_clean_runs()
        if self._before and self._after:
            self._outcome.compared += 1
            self._compare_defects()
            self._compare_courses()
            return
        for option, side in zip(("--from", "--to"), self._every, strict=True):
            if all(run.verdict in UNTESTED for run in side):
                message = f"It is {side[-1].verdict} on the {option} side. {' '.join(side[-1].reasons)}"
                self._outcome.not_judged.append(self._note(message))

    def _note(self, message: str) -> Note:
        return Note(scenario=self._every[1][0].name, dag=self._every[1][0].dag, message=message.strip())

    def _change(self, kind: Kind, aspect: str, message: str) -> None:
        confirmed = min(len(self._before), len(self._after)) > 1
        self._outcome.changes.append(Change(**dict(self._note(message)), kind=kind, aspect=aspect, confirmed=confirmed))

    def _compare_intervals(self) -> None:
        before, after = (side[0].interval for side in self._every)
        if before is None or after is None or before == after:
            return
        if self._same_date:
            self._change("change", "interval", f"The data interval went from {_span(before)} to {_span(after)}.")
        else:
            self._change(
                "change",
                "interval",
                f"The logical date and data interval went from {_span(before)} to {_span(after)}, so the clean run's "
                "output was not compared, and waits only roughly. Give the scenario a `logical_date`.",
            )

    def _compare_clean_runs(self) -> None:
        """A DAG that fails with no fault makes its scenarios inconclusive, but that is itself an answer."""
        before, after = ({run.clean.state for run in side if run.clean} for side in self._every)
        if (before, after) == ({"success"}, {"failed"}):
            self._change("regression", "clean-run", "With no fault at all, the run succeeded before and fails now.")
        elif (before, after) == ({"failed"}, {"success"}):
            self._change("fix", "clean-run", "With no fault at all, the run failed before and succeeds now.")

    def _defects(self, run: ScenarioResult) -> Defects:
        # A subject, such as a file's name, may hold the date.
        defects = {
            (found.code, task_of(found.task or ""), found.subject if self._same_date else None): (
                f"`{found.code}`: {found.message}"
            )
            for found in reversed(run.findings)
        }
        if run.verdict == "fail" and not defects and not run.known_failure:
            return {("fail", "", None): " ".join(run.reasons)}
        return defects

    def _compare_defects(self) -> None:
        """By findings, not by verdict: a known failure that goes away makes a `fail`, and is a fix."""
        before, after = ([self._defects(run) for run in side] for side in (self._before, self._after))
        old, new = self._before[0], self._after[0]
        appeared, gone, stayed = [], [], []
        for key, message in {key: message for run in (*before, *after) for key, message in run.items()}.items():
            was, is_now = ([key in run for run in side] for side in (before, after))
            if all(was) and all(is_now):
                stayed.append(message)
            elif all(is_now) and not any(was):
                appeared.append(message)
            elif all(was) and not any(is_now):
                gone.append(message)
            else:
                counts = f"{sum(was)} of {len(was)} runs before and {sum(is_now)} of {len(is_now)} after"
                notes = self._outcome.not_judged if any(is_now) and not all(was) else self._outcome.unconfirmed
                notes.append(self._note(f"It is flaky: {counts} found {message}"))
        lead = f"The verdict went from {old.verdict} to {new.verdict}. " if old.verdict != new.verdict else ""
        if appeared:
            self._change("regression", "verdict", f"{lead}New: {' '.join(reversed(appeared))}")
        if gone:
            # A failing run with doubts may have skipped the very check that found it.
            proven = not (new.findings and new.reasons)
            self._change("fix" if proven else "change", "verdict", f"{lead}No longer found: {' '.join(reversed(gone))}")
        steady = all(len({run.verdict for run in side}) == 1 for side in (self._before, self._after))
        if lead and steady and not appeared and not gone:  # `known_failure` was edited
            self._change("regression" if new.verdict == "fail" else "change", "verdict", lead + " ".join(new.reasons))
        if all(run.verdict == "fail" for run in (*self._before, *self._after)):
            self._outcome.failing_on_both.append(self._note(" ".join(reversed(stayed)) or " ".join(new.reasons)))

    def _compare_courses(self) -> None:
        with_output = self._same_date and all(run.clean for run in (*self._before, *self._after))
        before, after = ([facts_of(run, with_output) for run in side] for side in (self._before, self._after))
        said: set[Key] = set()
        for key in dict.fromkeys(key for facts in (*before, *after) for key in facts):
            aspect, subject = key
            was, is_now = ([facts.get(key) for facts in side] for side in (before, after))
            differing = next(self._differing(aspect, was, is_now), None)
            if key in said or differing is None or (None in differing and aspect not in ("run", "state", "output")):
                continue
            said |= {(implied, subject) for implied in IMPLIES.get(aspect, ())}
            if any(self._differing(aspect, was, was)) or any(self._differing(aspect, is_now, is_now)):
                self._outcome.unconfirmed.append(self._note(describe(key, *differing)))
            else:
                self._change("change", aspect, describe(key, *differing))

    def _differing(self, aspect: str, ones: Sequence[Any], others: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
        return ((one, other) for one in ones for other in others if not agree(aspect, one, other, self._same_date))


def _span(interval: Interval) -> str:
    start, end = (moment.isoformat().removesuffix("+00:00") for moment in (interval.start, interval.end))
    return f"[{start}, {end})" if start != end else f"the instant {start}"

"""`comparison.json`."""

from typing import Literal

from airflow_chaos.frozen import Frozen

Kind = Literal["regression", "fix", "change"]


class Note(Frozen):
    scenario: str  # for an import error that no scenario meets, the DAG's id or its file
    dag: str = ""
    message: str


class Change(Note):
    kind: Kind
    aspect: str  # verdict, run, state, tries, states, waits, callbacks, import, interval, clean-run, output, scenario
    confirmed: bool = False  # at least two runs on each side showed it


class Side(Frozen):
    airflow_version: str
    folder: str  # of its results, relative to comparison.json


class Comparison(Frozen):
    format: int = 1
    before: Side
    after: Side
    compared: int = 0  # scenarios that were judged on both sides
    changes: tuple[Change, ...] = ()
    failing_on_both: tuple[Note, ...] = ()
    not_judged: tuple[Note, ...] = ()
    unconfirmed: tuple[Note, ...] = ()  # differences that did not hold from one run to the next

    def of_kind(self, kind: Kind) -> list[Change]:
        return [change for change in self.changes if change.kind == kind]

    @property
    def exit_code(self) -> int:
        return 1 if self.of_kind("regression") else 3 if self.not_judged else 0

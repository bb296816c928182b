"""Builds a scenario in Python, runs it, and hands back what it left."""

import asyncio
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_chaos.checks.verdict import Check
from airflow_chaos.errors import ChaosError, InputError
from airflow_chaos.history import History
from airflow_chaos.report.explaining import explain_scenario, plain_text
from airflow_chaos.report.masking import mask_patterns
from airflow_chaos.results import Finding, ScenarioResult, TaskResult, Verdict
from airflow_chaos.runner.options import Options
from airflow_chaos.runner.output import compare_output
from airflow_chaos.runner.trial import Trial
from airflow_chaos.scenario.loading import build_scenario
from airflow_chaos.scenario.mistakes import Mistake
from airflow_chaos.scenario.model import Expect, Fault, Scenario
from airflow_chaos.selection import project_of
from airflow_chaos.testing.background import Background, Job
from airflow_chaos.testing.tables import Rows, read_tables

if TYPE_CHECKING:
    import pandas


class Inconclusive(ChaosError):
    """The scenario proved nothing, so an assertion on its tables could pass for the wrong reason."""


def explain(result: ScenarioResult) -> str:
    lines = [f"{result.verdict.upper()} {result.name}", *map(plain_text, explain_scenario(result))]
    return mask_patterns("\n".join(lines))


@dataclass(frozen=True, repr=False)
class Run:
    """One scenario that has run."""

    result: ScenarioResult
    folder: Path  # of its history and logs
    _tables: Mapping[str, Rows | None] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Run {self.result.name!r}: {' '.join((self.verdict, *sorted(self.codes)))}>"

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.result.findings

    @property
    def codes(self) -> set[str]:
        return {finding.code for finding in self.findings}

    @property
    def tasks(self) -> dict[str, TaskResult]:
        return self.result.tasks

    @property
    def history(self) -> History:
        return History.load(self.folder / "history.jsonl")

    def explain(self) -> str:
        """The findings, as the command line words them. It suits an assertion's message."""
        return explain(self.result)

    def table(self, name: str) -> "pandas.DataFrame":
        """Its final rows, in no set order. After a failed run, that is once the failed tasks have been cleared."""
        if not self._tables:
            raise ChaosError(f"No table was read, since the run left none or never ended.\n{self.explain()}")
        if name not in self._tables:
            raise InputError(str(Mistake("The warehouse has no table", name, self._tables)))
        if (rows := self._tables[name]) is None:
            raise InputError(f"The table {name!r} was not read. Add it to `tables`.")
        try:
            import pandas
        except ImportError:
            raise ChaosError("Tables are pandas DataFrames, and pandas is not installed. Install it.") from None
        return pandas.DataFrame(rows.values, columns=list(rows.columns))


class Chaos:
    """Runs scenarios on one stack. Under pytest, use the `chaos` fixture; elsewhere, `Chaos.open`."""

    def __init__(self, background: Background, name: str, replay: str | None = None) -> None:
        self._background, self._name, self._replay = background, name, replay
        self._count = 0

    @classmethod
    @contextmanager
    def open(
        cls, config: Path | str | None = None, *, out: Path | str | None = None, airflow: str | None = None
    ) -> Iterator["Chaos"]:
        """The arguments are those of the command line. On leaving, it removes the stack and writes the reports."""
        options = Options(Path(config) if config else None, Path(out) if out else None, airflow)
        with closing(Background(project_of(options), options, "python")) as background:
            yield cls(background, "scenario")

    def run(
        self,
        dag: str | Scenario,
        *,
        faults: Sequence[Fault | Mapping[str, Any]] | None = None,
        expect: Expect | Mapping[str, Any] | None = None,
        name: str | None = None,
        logical_date: date | str | None = None,
        conf: Mapping[str, Any] | None = None,
        known_failure: Sequence[str] | None = None,
        earlier_dates: Sequence[date | str] | None = None,
        checks: Sequence[Check] = (),
        tables: Collection[str] | None = None,
    ) -> Run:
        """The keys are a scenario file's. `checks` apply to this run alone; `tables` are those to read, by default all.

        A `fail` is returned, for the caller to assert on. An `inconclusive` is raised.
        """
        self._count += 1
        numbered = self._name + (f" ({self._count})" if self._count > 1 else "")
        keys = {
            "name": name,
            "faults": faults,
            "expect": expect,
            "logical_date": logical_date,
            "conf": conf,
            "known_failure": known_failure,
            "earlier_dates": earlier_dates,
        }
        written = dict(dag) if isinstance(dag, Scenario) else {"name": numbered, "dag": dag}
        written |= {key: value for key, value in keys.items() if value is not None}
        project = self._background.project
        loaded = build_scenario(written, Path(numbered), project)
        read: dict[str, Rows | None] = {}

        async def conclude(trial: Trial) -> None:
            await compare_output(trial)
            dsn, default = trial.lane.warehouse.dsn, project.warehouse.databases[0]
            read.update(await asyncio.to_thread(read_tables, dsn, default, tables))

        result = self._background.start([Job(loaded, self._replay, checks, conclude)])[0].result()
        if result.verdict == "inconclusive":
            raise Inconclusive(explain(result))
        return Run(result, self._background.out.path / str(result.folder), read)

"""What Airflow found in the DAG folder."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from airflow_chaos.dagspec import DagSpec, Interval
from airflow_chaos.frozen import Frozen


class Wanted(Frozen):
    dags: dict[str, tuple[str, ...]] = {}  # the logical dates that scenarios name
    all: bool = False

    @classmethod
    def of(cls, dates: Mapping[str, Iterable[datetime]], everything: bool = False) -> "Wanted":
        return cls(dags={dag: tuple(sorted({d.isoformat() for d in dates[dag]})) for dag in dates}, all=everything)


class Inspection(Frozen):
    dags: dict[str, DagSpec]
    intervals: dict[str, dict[str, Interval]]
    import_errors: dict[str, str]  # by file
    preload: tuple[str, ...]  # modules that tasks will import
    valid_until: tuple[float, ...]  # when a DAG's default date moves on

    def interval(self, dag: str, date: datetime | None) -> Interval:
        return self.intervals[dag][date.isoformat() if date else "default"]

    def family(self, dag: str) -> dict[str, DagSpec]:
        """The DAG and those that it triggers."""
        found: dict[str, DagSpec] = {}
        pending = [dag]
        while pending:
            name = pending.pop()
            if name in self.dags and name not in found:
                found[name] = self.dags[name]
                pending += found[name].triggers
        return found

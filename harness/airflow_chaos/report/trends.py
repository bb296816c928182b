"""How scenarios changed over several nights, and between repeats in one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from airflow_chaos.report.overview import worst_first
from airflow_chaos.results import Results, ScenarioResult

KINDS = {"new": "Newly failing", "flaky": "Flaky", "fixed": "Fixed", "gone": "Failed before, and not run now"}


@dataclass(frozen=True)
class Trend:
    """One scenario's runs on each night, oldest first. A night that did not run it has none."""

    nights: list[list[ScenarioResult]]

    @property
    def latest(self) -> ScenarioResult:
        return worst_first(next(runs for runs in reversed(self.nights) if runs))[0]

    @property
    def kind(self) -> str | None:
        """A key of KINDS."""
        *earlier, now = [{run.verdict for run in runs} for runs in self.nights]
        # A night that proved nothing is no evidence of a break, nor of a repair.
        before = [verdicts for verdicts in earlier if verdicts - {"inconclusive", "skipped"}]
        failed_last = bool(before) and "fail" in before[-1]
        if not now:
            return "gone" if failed_last else None
        if len(now) > 1:
            return "flaky"
        if now <= {"inconclusive", "skipped"}:
            return None
        # A failure that came, stayed and was repaired is not flaky. One that came or went for a single night is.
        stretches = [len(list(same)) for _, same in groupby("fail" in verdicts for verdicts in [*before, now])]
        if 1 in stretches[1:-1] or (before and len(before[-1] - {"inconclusive"}) > 1):
            return "flaky"
        if now == {"fail"}:
            return "new" if earlier and not failed_last else None
        return "fixed" if now == {"pass"} and before and "pass" not in before[-1] else None

    @property
    def recoveries(self) -> list[float | None]:
        """Each night's slowest."""
        return [
            max((run.recovery_s for run in runs if run.recovery_s is not None), default=None) for runs in self.nights
        ]

    @property
    def slowdown(self) -> float | None:
        """The latest recovery time less the median of the earlier ones."""
        *earlier, now = self.recoveries
        known = [seconds for seconds in earlier if seconds is not None]
        return now - median(known) if now is not None and known else None


def trends(nights: Sequence[Results]) -> list[Trend]:
    runs: dict[tuple[str, str], list[list[ScenarioResult]]] = defaultdict(lambda: [[] for _ in nights])
    for index, night in enumerate(nights):
        for scenario in night.scenarios:
            runs[scenario.dag, scenario.name][index].append(scenario)
    return [Trend(by_night) for by_night in runs.values()]


def changes(every: Sequence[Trend]) -> dict[str, list[Trend]]:
    """By the titles in KINDS, without those that are empty."""
    kinds = [trend.kind for trend in every]
    return {
        title: [trend for trend, its_kind in zip(every, kinds, strict=True) if its_kind == kind]
        for kind, title in KINDS.items()
        if kind in kinds
    }


def verdict_counts(runs: Sequence[ScenarioResult]) -> Counter[str]:
    return Counter(run.verdict for run in worst_first(runs))


def flaky_within(results: Results) -> list[tuple[str, str]]:
    """Each scenario whose repeats disagreed, with how: ("load survives", "1 fail, 2 pass")."""
    return [
        (trend.latest.name, ", ".join(f"{n} {verdict}" for verdict, n in verdict_counts(trend.nights[0]).items()))
        for trend in trends([results])
        if trend.kind == "flaky"
    ]

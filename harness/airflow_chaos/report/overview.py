"""What a set of results amounts to: its defects, worst first, and the facts that every report states."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from airflow_chaos.results import Finding, Results, ScenarioResult, Verdict
from airflow_chaos.scenario.vocabulary import CODES
from airflow_chaos.wording import count, task_of

WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "caught", "pass", "skipped")
_COUNTED_AS = {"fail": "failed", "pass": "passed"}

# What the task did, and the word that leads to the finding's subject.
_DEEDS = {
    "duplicate-rows": ("wrote duplicate rows", "to"),
    "missing-rows": ("lost rows", "from"),
    "changed-rows": ("left wrong values", "in"),
    "poisoned-retry": ("failed again after the fault had gone", ""),
    "unexpected-state": ("reached a state that it should not have", ""),
    "try-count": ("used the wrong number of tries", ""),
    "retry-wait": ("waited the wrong time before a retry", ""),
    "stuck": ("got stuck", ""),
    "callback-count": ("ran its callbacks the wrong number of times", ""),
    "repeated-side-effect": ("repeated a request", "to"),
    "missing-side-effect": ("left out a request", "to"),
    "partial-file": ("left a half-written file", "at"),
    "changed-files": ("left wrong output", "at"),
    "oversized-xcom": ("pushed too large an XCom", ""),
    "expectation": ("did not meet an expectation", "on"),
}


@dataclass(frozen=True)
class Defect:
    """One code on one task and subject of a DAG, with every scenario that shows it."""

    finding: Finding  # as the first scenario shows it
    scenarios: tuple[ScenarioResult, ...]
    also: tuple[Finding, ...] = ()  # other unmet expectations of the same scenarios

    @property
    def scenario(self) -> ScenarioResult:
        return self.scenarios[0]

    @property
    def silent(self) -> bool:
        """Airflow showed nothing wrong."""
        return self.scenario.run_state == "success" and self.finding.code != "expectation"

    @property
    def title(self) -> str:
        finding = self.finding
        if self.also:
            return f"{self.scenario.dag}: {len(self.also) + 1} expectations were not met"
        deed, preposition = _DEEDS.get(finding.code, (f"broke the rule {finding.code}", "on"))
        if finding.code == "expectation" and finding.subject == "run" and finding.task:
            deed, preposition = "failed, and the run with it", ""
        subject = f" {preposition} {finding.subject}" if preposition and finding.subject else ""
        green = ", and the run was green" if self.silent else ""
        return f"{self.scenario.dag}: {task_of(finding.task or 'the run')} {deed}{subject}{green}"


@dataclass(frozen=True)
class Overview:
    results: Results

    def having(self, verdict: Verdict) -> list[ScenarioResult]:
        return [scenario for scenario in self.results.scenarios if scenario.verdict == verdict]

    def defects(self, verdict: Verdict) -> list[Defect]:
        """Wrong data before wrong retries; then what a green run hides; then what most scenarios show."""
        groups: dict[tuple[str | None, ...], dict[int, tuple[Finding, ScenarioResult]]] = defaultdict(dict)
        for scenario in sorted(self.having(verdict), key=lambda scenario: scenario.run_state != "success"):
            for finding in scenario.findings:
                key = scenario.dag, finding.code, task_of(finding.task or ""), finding.subject
                groups[key].setdefault(id(scenario), (finding, scenario))
        defects: dict[object, Defect] = {}
        for shared, group in groups.items():
            findings, scenarios = zip(*group.values(), strict=True)
            # One surprise breaks several lines of `expect`, so those that break together are one defect.
            identity = frozenset(group) if findings[0].code == "expectation" else shared
            if known := defects.get(identity):
                defects[identity] = replace(known, also=(*known.also, findings[0]))
            else:
                defects[identity] = Defect(findings[0], scenarios)
        return sorted(defects.values(), key=lambda one: (severity(one.finding), not one.silent, -len(one.scenarios)))

    def by_reason(self, verdict: Verdict) -> dict[tuple[str, ...], list[ScenarioResult]]:
        """The scenarios that a finding alone does not explain, grouped by what does."""
        groups = defaultdict(list)
        for scenario in self.having(verdict):
            if scenario.reasons or not scenario.findings or verdict != "fail":
                groups[scenario.reasons].append(scenario)
        return groups

    def twins(self, defect: Defect) -> list[ScenarioResult]:
        """Other DAGs that came through the same faults, those with the likest name first."""
        broken = defect.scenario
        twins = [twin for twin in self._unharmed.get(_fault_pattern(broken), ()) if twin.dag != broken.dag]
        words = set(broken.dag.split("_"))
        return sorted(twins, key=lambda twin: -len(words.intersection(twin.dag.split("_"))))

    @cached_property
    def _unharmed(self) -> dict[tuple[str, ...], list[ScenarioResult]]:
        by_faults = defaultdict(list)
        for scenario in self.having("pass"):
            if scenario.faults:
                by_faults[_fault_pattern(scenario)].append(scenario)
        return by_faults

    @property
    def counts(self) -> dict[Verdict, int]:
        counts = Counter(scenario.verdict for scenario in self.results.scenarios)
        return {verdict: counts[verdict] for verdict in WORST_FIRST if counts[verdict]}

    @property
    def tally(self) -> str:
        """Such as "5 scenarios: 1 failed, 4 passed"."""
        parts = [f"{number:,} {_COUNTED_AS.get(verdict, verdict)}" for verdict, number in self.counts.items()]
        return count(len(self.results.scenarios), "scenario") + (": " + ", ".join(parts) if parts else "")

    @property
    def headline(self) -> str:
        counts = self.counts
        if "fail" in counts:
            failed = f"{counts['fail']:,} of {count(len(self.results.scenarios), 'scenario')} failed"
            defects = len(self.defects("fail"))
            return f"{failed}, showing {count(defects, 'defect')}" if defects else failed
        if self.results.interrupted:
            return "The run was interrupted before it had tested everything"
        if "inconclusive" in counts:
            return f"{count(counts['inconclusive'], 'scenario')} proved nothing; none failed"
        if "caught" in counts:
            return f"Nothing new is broken; {count(len(self.defects('caught')), 'known defect')} caught"
        return f"{count(counts['pass'], 'scenario')} passed; none failed" if "pass" in counts else "Nothing was tested"

    @property
    def caveats(self) -> list[str]:
        """Why these results are not the whole suite's."""
        caveats = []
        if self.results.interrupted:
            caveats.append("The run was interrupted: scenarios that had not ended are missing.")
        if self.results.shard:
            caveats.append(f"This is shard {self.results.shard} alone.")
        return caveats

    @property
    def advice(self) -> dict[str, dict[str, list[str]]]:
        """Code: message: the DAGs that it is about. Each DAG is named once for a code and a task."""
        once: dict[tuple[str, str, str], str] = {}
        for scenario in self.results.scenarios:
            for piece in scenario.advice:
                once.setdefault((piece.code, scenario.dag, task_of(piece.task or "")), piece.message)
        advice: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for (code, dag, _), message in once.items():
            advice[code].setdefault(message, []).append(dag)
        return advice

    @property
    def ignored_columns(self) -> dict[tuple[str, str], list[str]]:
        """(`table.column`, why): the DAGs in which it was ignored."""
        dags: dict[tuple[str, str], set[str]] = defaultdict(set)
        for scenario in self.results.scenarios:
            for table, columns in scenario.ignored_columns.items():
                for column, why in columns.items():
                    dags[f"{table}.{column}", why].add(scenario.dag)
        return {key: sorted(dags[key]) for key in sorted(dags)}

    @property
    def cuts(self) -> str:
        """Such as "Tried 12 of 40 cuts found"; empty outside `explore`."""
        cuts = self.results.cuts.values()
        tried, found = sum(cut.tried for cut in cuts), sum(cut.found for cut in cuts)
        return f"Tried {tried:,} of {count(found, 'cut')} found" if cuts else ""


def severity(finding: Finding) -> int:
    return CODES.index(finding.code) if finding.code in CODES else len(CODES)


def worst_first(scenarios: Iterable[ScenarioResult]) -> list[ScenarioResult]:
    def rank(scenario: ScenarioResult) -> tuple[int, int]:
        return WORST_FIRST.index(scenario.verdict), min(map(severity, scenario.findings), default=len(CODES))

    return sorted(scenarios, key=rank)


def _fault_pattern(scenario: ScenarioResult) -> tuple[str, ...]:
    return tuple(fault.description.replace(fault.task or "", "") for fault in scenario.faults)

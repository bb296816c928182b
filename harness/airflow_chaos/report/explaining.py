"""The explanation of a run as blocks of text, which the terminal, Markdown and JUnit each lay out."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from airflow_chaos.report.differences import Differences, differences
from airflow_chaos.report.overview import Defect, Overview
from airflow_chaos.report.text import head, one_line, printable
from airflow_chaos.report.trends import flaky_within
from airflow_chaos.results import Finding, ScenarioResult, Verdict
from airflow_chaos.wording import count, listed

MOST_LISTED = 30  # of each kind; report.html has the rest
_SAMPLES = 3
_ADVICE_OF_A_KIND = 2
_WIDEST_CELL = 40
_LONGEST_STATEMENT = 600


@dataclass(frozen=True)
class Heading:
    text: str
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Prose:
    text: str
    label: str = ""
    verdict: Verdict | None = None  # colours the label


@dataclass(frozen=True)
class Code:
    """Never wrapped, so that it can be copied."""

    text: str
    label: str


Block = Heading | Prose | Code | Differences


def explain_run(overview: Overview) -> Iterator[list[Block]]:
    """Sections, worst first. Each opens with a heading."""
    failures, caught = overview.defects("fail"), overview.defects("caught")
    unexplained, in_doubt = _explain_reasons(overview, "fail"), _explain_reasons(overview, "inconclusive")
    yield from _first_of(chain(map(_explain_failure, failures), unexplained), len(failures) + len(unexplained))
    yield from _first_of(in_doubt, len(in_doubt))
    yield from _first_of((_explain_caught(defect, overview.twins(defect)) for defect in caught), len(caught))


def _first_of(sections: Iterable[list[Block]], total: int) -> Iterator[list[Block]]:
    yield from islice(sections, MOST_LISTED)
    if total > MOST_LISTED:
        yield [Heading(f"And {total - MOST_LISTED:,} more like these, in report.html")]


def explain_limits(overview: Overview) -> Iterator[list[Block]]:
    """Sections on what changes no verdict, and on what was and was not compared."""
    lists = {
        "Flaky: repeats disagreed": [f"{name}: {verdicts}" for name, verdicts in flaky_within(overview.results)],
        "Skipped": [
            f"{listed([scenario.name for scenario in scenarios], 5)}: {' '.join(reasons)}"
            for reasons, scenarios in overview.by_reason("skipped").items()
        ],
        "Advice": list(_advice_lines(overview)),
        "Columns ignored": [f"{column}: {why}" for column, why in overview.ignored_columns],
        overview.cuts: [f"{dag}: {cuts.tried:,} of {cuts.found:,}" for dag, cuts in overview.results.cuts.items()],
    }
    for title, lines in lists.items():
        if len(lines) > MOST_LISTED:
            lines[MOST_LISTED:] = [f"And {len(lines) - MOST_LISTED:,} more, in report.html"]
        if lines:
            yield [Heading(title), *map(Prose, lines)]


def _advice_lines(overview: Overview) -> Iterator[str]:
    for messages in overview.advice.values():
        lines = [f"{listed(dags, 1)}: {message}" for message, dags in messages.items()]
        if len(lines) > _ADVICE_OF_A_KIND:
            lines[_ADVICE_OF_A_KIND - 1 :] = [
                f"And {len(lines) - _ADVICE_OF_A_KIND + 1:,} more like it, in report.html"
            ]
        yield from lines


def explain_finding(finding: Finding) -> Iterator[Block]:
    yield Prose(finding.message)
    if (rows := differences(finding, _SAMPLES)) and rows.rows:
        yield rows
    if finding.statement:
        yield Code(head(finding.statement, _LONGEST_STATEMENT), "Statement")
    if finding.repair:
        yield Prose(finding.repair, "Repair")


def explain_scenario(scenario: ScenarioResult) -> Iterator[Block]:
    yield from map(Prose, scenario.reasons)
    for finding in scenario.findings:
        yield from explain_finding(finding)
    yield from explain_setting(scenario)


def explain_setting(scenario: ScenarioResult) -> Iterator[Block]:
    """What was done to the run, and how to do it again."""
    for fault in scenario.faults:
        yield Prose(fault.description, "Fault")
    if scenario.replay:
        yield Code(scenario.replay, "Replay")


def _explain_failure(defect: Defect) -> list[Block]:
    title = Heading(f"{defect.title} [{defect.finding.code}]", "fail")
    findings = (block for finding in (defect.finding, *defect.also) for block in explain_finding(finding))
    return [title, *findings, _seen_in(defect.scenarios), *explain_setting(defect.scenario)]


def _explain_caught(defect: Defect, twins: Sequence[ScenarioResult]) -> list[Block]:
    blocks: list[Block] = [Heading(defect.title, "caught"), Prose(defect.finding.message), _seen_in(defect.scenarios)]
    return blocks + [Prose(twin.name, "Same fault, no harm", "pass") for twin in twins[:3]]


def _explain_reasons(overview: Overview, verdict: Verdict) -> list[list[Block]]:
    return [
        [
            Heading(listed([scenario.name for scenario in scenarios], 3), verdict),
            *map(Prose, reasons),
            *explain_setting(scenarios[0]),
        ]
        for reasons, scenarios in overview.by_reason(verdict).items()
    ]


def _seen_in(scenarios: Sequence[ScenarioResult]) -> Prose:
    names = list(dict.fromkeys(scenario.name for scenario in scenarios))
    return Prose(listed(names, 4), "Scenario" if len(names) == 1 else count(len(names), "scenario"))


def sample_cells(rows: Differences) -> list[list[str]]:
    """The header, then each sample, as short lines of equal count."""
    lines = [("", *rows.columns), *((row.label, *row.cells) for row in rows.rows)]
    width = max(map(len, lines))
    return [
        ["NULL" if cell is None else head(one_line(cell), _WIDEST_CELL) for cell in line] + [""] * (width - len(line))
        for line in lines
    ]


def plain_text(block: Block, width: int | None = None) -> str:
    """Indented under its heading. Only prose is wrapped, and only if a width is given."""
    match block:
        case Heading():
            return (f"{block.verdict.upper()} " if block.verdict else "") + one_line(block.text)
        case Prose():
            lines = printable(f"{block.label}: {block.text}" if block.label else block.text).split("\n")
            if width:
                wrapper = textwrap.TextWrapper(width - 2, break_long_words=False, break_on_hyphens=False)
                wrapper.subsequent_indent = "  " if block.label else ""
                lines = [part for line in lines for part in wrapper.wrap(line)]
        case Code():
            lines = printable(block.text).strip("\n").split("\n")
            lines = [f"{block.label}: {lines[0]}"] if len(lines) == 1 else [f"{block.label}:", *_indented(lines)]
        case Differences():
            cells = sample_cells(block)
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines = _indented(["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells])
    return "\n".join(_indented(lines))


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]

"""A comparison on the terminal, and as JSON, HTML, Markdown and JUnit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from airflow_chaos.compare.comparing import runs_of
from airflow_chaos.compare.model import Comparison, Note
from airflow_chaos.report.explaining import MOST_LISTED, Block, Heading, Prose
from airflow_chaos.report.files import replace_file
from airflow_chaos.report.junit import render_junit
from airflow_chaos.report.markdown import render_block
from airflow_chaos.report.page import TEMPLATES, environment
from airflow_chaos.report.terminal import Terminal
from airflow_chaos.results import Results, ScenarioResult, Verdict
from airflow_chaos.wording import count, listed

_MOST_DRAWN = 200  # pairs of timelines


@dataclass(frozen=True)
class Section:
    title: str
    tone: Verdict  # whose colour it borrows
    notes: Sequence[Note]

    def by_scenario(self) -> dict[tuple[Note, ...], list[str]]:
        """Messages under their scenarios. One that several share, as a DAG's interval is, is said once."""
        sharing: dict[str, list[Note]] = {}
        for note in self.notes:
            sharing.setdefault(note.message, []).append(Note(scenario=note.scenario, dag=note.dag, message=""))
        groups: dict[tuple[Note, ...], list[str]] = {}
        for message, scenarios in sharing.items():
            groups.setdefault(tuple(scenarios), []).append(message)
        return groups


def _sections(comparison: Comparison) -> list[Section]:
    sections = [
        Section("Regressions", "fail", comparison.of_kind("regression")),
        Section("Could not be judged", "inconclusive", comparison.not_judged),
        Section("Fixes", "pass", comparison.of_kind("fix")),
        Section("Other changes", "caught", comparison.of_kind("change")),
        Section("Failing on both sides", "skipped", comparison.failing_on_both),
        Section("Not the same on a second run", "skipped", comparison.unconfirmed),
    ]
    return [section for section in sections if section.notes]


def _headline(comparison: Comparison) -> str:
    counts = [
        (len(comparison.of_kind("regression")), "regression", "regressions"),
        (len(comparison.of_kind("fix")), "fix", "fixes"),
        (len(comparison.of_kind("change")), "other change", "other changes"),
        (len(comparison.not_judged), "not judged", "not judged"),
    ]
    found = ", ".join(count(*each) for each in counts if each[0]) or "no change"
    return f"Airflow {comparison.before.airflow_version} to {comparison.after.airflow_version}: {found}"


def _scope(comparison: Comparison) -> str:
    failing = f", {len(comparison.failing_on_both):,} failing on both sides" if comparison.failing_on_both else ""
    once = any(change.aspect == "verdict" and not change.confirmed for change in comparison.changes)
    caveat = " Some changes rest on a single run of a side." if once else ""
    return f"{count(comparison.compared, 'scenario')} compared{failing}.{caveat}"


def _blocks(section: Section) -> Iterator[Block]:
    yield Heading(section.title)
    groups = list(section.by_scenario().items())
    for notes, messages in groups[:MOST_LISTED]:
        yield Prose(f"{listed([note.scenario for note in notes], 4)}: {' '.join(messages)}")
    if groups[MOST_LISTED:]:
        yield Prose(f"And {len(groups) - MOST_LISTED:,} more, in report.html")


def print_comparison(comparison: Comparison, folder: Path, terminal: Terminal) -> None:
    for section in reversed(_sections(comparison)):  # the worst last, where the eye is
        terminal.say("")
        for block in _blocks(section):
            terminal.print_block(block)
    terminal.say(f"\n{_headline(comparison)}. {_scope(comparison)}\nReport: {folder / 'report.html'}")


def write_comparison(comparison: Comparison, before: Results, after: Results, folder: Path) -> None:
    replace_file(folder / "comparison.json", comparison.model_dump_json(indent=1) + "\n")
    blocks = [Prose(_scope(comparison)), *(block for it in _sections(comparison) for block in _blocks(it))]
    markdown = [f"## airflow-chaos: {render_block(Prose(_headline(comparison)))}", *map(render_block, blocks)]
    replace_file(folder / "summary.md", "\n\n".join(markdown) + "\n")
    replace_file(folder / "junit.xml", render_junit(_as_results(comparison, before, after)))
    replace_file(folder / "report.html", _page(comparison, before, after))


def _as_results(comparison: Comparison, before: Results, after: Results) -> Results:
    """A test case for each scenario, which fails if it regressed."""
    verdicts: dict[tuple[str, str], Verdict] = dict.fromkeys(runs_of(before) | runs_of(after), "pass")
    reasons: dict[tuple[str, str], list[str]] = {}
    for section in _sections(comparison):
        for note in section.notes:
            key = note.dag, note.scenario
            if key not in reasons:  # `caught` is a case that passes, and keeps its text
                verdicts[key] = section.tone if section.tone in ("fail", "inconclusive") else "caught"
            reasons.setdefault(key, []).append(f"{section.title}: {note.message}")
    cases = tuple(
        ScenarioResult(name=name, dag=dag or "airflow-chaos", verdict=verdict, reasons=reasons.get((dag, name), ()))
        for (dag, name), verdict in verdicts.items()
    )
    return after.model_copy(update={"scenarios": cases, "interrupted": False})


def _page(comparison: Comparison, before: Results, after: Results) -> str:
    sections, old, new = _sections(comparison), runs_of(before), runs_of(after)
    noted = dict.fromkeys((note.dag, note.scenario) for section in sections for note in section.notes)
    keys = [key for key in noted | dict.fromkeys(old | new) if key in old or key in new]

    def shown(runs: list[ScenarioResult]) -> ScenarioResult | None:
        return min(runs, key=lambda run: run.verdict == "inconclusive", default=None)

    pairs = {key: (shown(old.get(key, [])), shown(new.get(key, []))) for key in keys[:_MOST_DRAWN]}
    return (
        environment()
        .get_template("comparison.html")
        .render(
            comparison=comparison,
            headline=_headline(comparison),
            scope=_scope(comparison),
            notices=list(dict.fromkeys((*before.notices, *after.notices))),
            sections=sections,
            pairs=pairs,
            anchors={key: f"s{number}" for number, key in enumerate(pairs)},
            noted=noted,
            not_drawn=len(keys[_MOST_DRAWN:]),
            style=Markup((TEMPLATES / "report.css").read_text(encoding="utf-8")),
        )
    )

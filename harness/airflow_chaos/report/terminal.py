"""Progress and the final summary on standard output."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Self

from airflow_chaos.report.explaining import Block, Heading, Prose, explain_limits, explain_run, plain_text
from airflow_chaos.report.masking import mask_patterns, mask_results
from airflow_chaos.report.overview import Overview
from airflow_chaos.report.text import one_line, printable
from airflow_chaos.results import Results, ScenarioResult
from airflow_chaos.wording import duration

if TYPE_CHECKING:
    from airflow_chaos.report.live import LiveLine

_STYLES = {"fail": "bold red", "inconclusive": "bold yellow", "caught": "bold cyan", "pass": "green", "skipped": "dim"}
_WIDEST_PROSE = 110


class Terminal:
    def __init__(self) -> None:
        self._due = 0
        self._done = 0
        self._running: list[str] = []
        self._live: LiveLine | None = None
        if sys.stdout.isatty():
            from airflow_chaos.report import live  # Rich is slow to import, and a pipe has no use for it

            self._live = live.LiveLine()

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, text: str) -> None:
        self._print(printable(mask_patterns(text)))

    def notice(self, text: str) -> None:
        self._print(f"Notice: {printable(mask_patterns(text))}", "yellow", len("Notice:"))

    def expect(self, count: int) -> None:
        self._due += count
        self._show_progress()

    def began(self, name: str) -> None:
        self._running.append(name)
        self._show_progress()

    def ended(self, result: ScenarioResult) -> None:
        self._done += 1
        if result.name in self._running:
            self._running.remove(result.name)
        self._show_progress()
        facts = list(dict.fromkeys(finding.code for finding in result.findings))
        if result.run_state:
            foreseen = result.run_state == result.expect.run == "failed"
            facts.append("run failed as expected" if foreseen else f"run {result.run_state}")
        if result.wall_s:
            simulated = f"{duration(result.scenario_s)} in " if result.scenario_s > result.wall_s + 1 else ""
            facts.append(simulated + duration(result.wall_s))
        line = f"{result.verdict.upper():<7} {result.name}" + (f"  ({', '.join(facts)})" if facts else "")
        self._print(one_line(mask_patterns(line)), _STYLES[result.verdict], len(result.verdict))

    def summary(self, results: Results, folder: Path) -> None:
        if self._live:
            self._live.stop()
        overview = Overview(mask_results(results))
        # The defects come last, where the eye is when the command ends.
        for section in *explain_limits(overview), *explain_run(overview):
            self._print("")
            for block in section:
                self.print_block(block)
        self._print("")
        for caveat in overview.caveats:
            self.notice(caveat)
        took = f" in {duration(results.wall_s)}" if results.wall_s else ""
        style = _STYLES[{0: "pass", 1: "fail"}.get(results.exit_code, "inconclusive")]
        self._print(overview.tally + took, "" if results.interrupted else style)
        self._print(f"Report: {one_line(str(folder / 'report.html'))}")

    def print_block(self, block: Block) -> None:
        text = plain_text(block, min(self._live.width, _WIDEST_PROSE) if self._live else None)
        if isinstance(block, Heading):
            self._print(text, _STYLES[block.verdict] if block.verdict else "bold")
        elif isinstance(block, Prose) and block.verdict:
            self._print(text, _STYLES[block.verdict])
        else:
            self._print(text)

    def _print(self, text: str, style: str = "", styled: int | None = None) -> None:
        """The style covers the first `styled` characters, or all."""
        if self._live:
            self._live.print(text, style, styled)
        else:
            print(text, flush=True)

    def _show_progress(self) -> None:
        if self._live:
            self._live.show(self._done, self._due, one_line(mask_patterns(", ".join(self._running[:5]))))

"""`summary.md`, for a CI job's summary page."""

import re
from collections.abc import Sequence

from airflow_chaos.report.differences import Differences
from airflow_chaos.report.explaining import Block, Code, Heading, Prose, explain_limits, explain_run, sample_cells
from airflow_chaos.report.overview import Overview
from airflow_chaos.report.text import printable, quoted_parts
from airflow_chaos.report.trends import changes, trends
from airflow_chaos.results import Results
from airflow_chaos.wording import listed

# An underscore inside a word is plain already, and names are easier to read with it left alone.
_SYNTAX = re.compile(r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?=\s)")


def render_markdown(results: Results, earlier: Sequence[Results]) -> str:
    overview = Overview(results)
    parts = [
        f"## airflow-chaos: {overview.headline}",
        _escape(f"{overview.tally}. Airflow {results.airflow_version}. Proxy: {results.proxy}."),
        *(f"> {_prose(notice)}" for notice in (*overview.caveats, *results.notices)),
    ]
    if earlier:
        for title, changed in changes(trends([*earlier, results])).items():
            parts.append(render_block(Prose(listed([trend.latest.name for trend in changed], 10), title)))
    for section in explain_run(overview):
        parts += map(render_block, section)
    for heading, *lines in explain_limits(overview):
        parts += [render_block(heading), "\n".join(f"- {render_block(line)}" for line in lines)]
    parts.append("`report.html` has every scenario's timeline and logs.")
    return "\n\n".join(parts) + "\n"


def _escape(text: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", re.sub(r"\s+", " ", printable(text)))


def _prose(message: str) -> str:
    parts = quoted_parts(message.strip())
    return "".join(f"`{printable(part)}`" if quoted else _escape(part) for part, quoted in parts)


def render_block(block: Block) -> str:
    match block:
        case Heading():
            return "### " + (f"{block.verdict.capitalize()}: " if block.verdict else "") + _escape(block.text)
        case Prose():
            return (f"**{block.label}:** " if block.label else "") + _prose(block.text)
        case Code():
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
            return f"**{block.label}:**\n\n{fence}\n{printable(block.text)}\n{fence}"
        case Differences():
            header, *rows = [[_escape(cell) for cell in line] for line in sample_cells(block)]
            return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *rows])

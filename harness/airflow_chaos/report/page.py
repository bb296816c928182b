"""`report.html`: one file, complete without scripts or a network."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from airflow_chaos import wording
from airflow_chaos.report import text, trends
from airflow_chaos.report.differences import differences
from airflow_chaos.report.expectations import expected_and_observed
from airflow_chaos.report.matrix import matrix
from airflow_chaos.report.overview import Overview, worst_first
from airflow_chaos.report.timeline import chart
from airflow_chaos.results import Results, ScenarioResult

TEMPLATES = Path(__file__).parent / "templates"
_RECOVERIES_SHOWN = 25
_OPEN_AT_FIRST = 3


@dataclass(frozen=True)
class Detail:
    """How much of a scenario is shown. results.json always has all of it."""

    rows: int  # of the timeline
    folded_names: int
    findings: int
    samples: int
    text: int  # characters of one log or statement


_DETAILS = (
    Detail(rows=40, folded_names=2000, findings=25, samples=10, text=8000),
    Detail(rows=8, folded_names=0, findings=3, samples=3, text=1000),
    Detail(rows=3, folded_names=0, findings=1, samples=1, text=300),
    Detail(rows=0, folded_names=0, findings=1, samples=0, text=120),
)
# What all scenarios together may take, so that the page can be sent by mail.
_SCENARIO_BYTES = 8_000_000


@cache
def environment() -> Environment:
    """Its `timeline.html` has the macro `timeline(scenario, rows)`, for other pages too."""
    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        # Compiling the templates takes several times as long as a small report does.
        bytecode_cache=FileSystemBytecodeCache(pattern="airflow-chaos-%s.cache"),
    )
    jinja.filters.update(counted=wording.count, duration=wording.duration, head=text.head, tail=text.tail)
    jinja.filters.update(path=quote, prose=_prose)
    jinja.globals.update(
        chart=chart,
        differences=differences,
        expected_and_observed=expected_and_observed,
        verdict_counts=trends.verdict_counts,
    )
    return jinja


def _prose(message: str) -> Markup:
    parts = text.quoted_parts(text.printable(message))
    return Markup().join(Markup("<code>{}</code>").format(part) if quoted else escape(part) for part, quoted in parts)


def render_page(results: Results, earlier: Sequence[Results]) -> str:
    overview = Overview(results)
    scenarios = worst_first(results.scenarios)
    anchors = list(_anchors(scenarios))
    anchor_by_id = {id(scenario): anchor for scenario, anchor in zip(scenarios, anchors, strict=True)}
    failures, caught = overview.defects("fail"), overview.defects("caught")
    opened = {id(defect.scenario) for defect in (failures or caught)[:_OPEN_AT_FIRST]}
    nights = [*earlier, results]
    every_trend = trends.trends(nights)
    recoveries = [trend for trend in every_trend if trend.slowdown is not None]
    recoveries.sort(key=lambda trend: -abs(trend.slowdown or 0))
    script = (TEMPLATES / "report.js").read_text(encoding="utf-8")
    context: dict[str, Any] = {
        "results": results,
        "overview": overview,
        "failures": failures,
        "caught": caught,
        "matrix": matrix(scenarios),
        "nights": nights,
        "night_counts": [Overview(night).counts for night in nights],
        "changes": trends.changes(every_trend),
        "recoveries": recoveries[:_RECOVERIES_SHOWN],
        "more_recoveries": len(recoveries[_RECOVERIES_SHOWN:]),
        "anchor": lambda scenario: anchor_by_id.get(id(scenario)),
        "dags": sorted({scenario.dag for scenario in scenarios} - {""}),
        "scenarios": _render_scenarios(scenarios, anchors, lambda one: id(one) in opened or len(scenarios) == 1),
        "style": Markup((TEMPLATES / "report.css").read_text(encoding="utf-8")),
        "script": Markup(script),
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
    }
    return environment().get_template("report.html").render(context)


def _anchors(scenarios: Sequence[ScenarioResult]) -> Iterator[str]:
    """Made from the name, so that a link still works in the next night's report."""
    seen: Counter[str] = Counter()
    for scenario in scenarios:
        slug = re.sub(r"\W+", "-", f"{scenario.dag} {scenario.name}".lower()).strip("-")[:100]
        seen[slug] += 1
        yield f"s-{slug}" + (f".{seen[slug]}" if seen[slug] > 1 else "")


def _render_scenarios(
    scenarios: Sequence[ScenarioResult], anchors: Sequence[str], is_open: Callable[[ScenarioResult], bool]
) -> Iterator[Markup]:
    """Each in as much detail as its share of the page allows. The worst come first, and get larger shares."""
    template = environment().get_template("scenario.html")
    left = _SCENARIO_BYTES
    for index, (scenario, anchor) in enumerate(zip(scenarios, anchors, strict=True)):
        share = left / (len(scenarios) - index) * (10 if index < 20 else 1)
        for detail in _DETAILS:
            html = template.render(scenario=scenario, anchor=anchor, detail=detail, open=is_open(scenario))
            size = len(html.encode())
            if size <= share:
                break
        left -= size
        yield Markup(html)

"""`junit.xml`: a test case for each scenario, with its DAG as the class."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from airflow_chaos.report.explaining import explain_scenario, plain_text
from airflow_chaos.report.overview import Overview
from airflow_chaos.report.text import one_line
from airflow_chaos.results import Results, ScenarioResult

_ELEMENTS = {"fail": "failure", "inconclusive": "error", "skipped": "skipped"}


def render_junit(results: Results) -> str:
    scenarios = list(results.scenarios)
    if results.interrupted:  # or CI would show the part that ran as a green suite
        reasons = tuple(Overview(results).caveats)
        scenarios.append(
            ScenarioResult(name="the whole run", dag="airflow-chaos", verdict="inconclusive", reasons=reasons)
        )
    verdicts = Counter(scenario.verdict for scenario in scenarios)
    totals = {
        "name": "airflow-chaos",
        "tests": str(len(scenarios)),
        "failures": str(verdicts["fail"]),
        "errors": str(verdicts["inconclusive"]),
        "skipped": str(verdicts["skipped"]),
        "time": f"{results.wall_s:.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    if results.started_at:
        suite.set("timestamp", results.started_at.isoformat(timespec="seconds"))
    properties = SubElement(suite, "properties")
    for name, value in {"airflow_version": results.airflow_version, "proxy": results.proxy}.items():
        SubElement(properties, "property", name=name, value=one_line(value))
    seen: Counter[tuple[str, str]] = Counter()
    for scenario in scenarios:
        seen[scenario.dag, scenario.name] += 1
        suite.append(_case(scenario, seen[scenario.dag, scenario.name]))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _case(scenario: ScenarioResult, repeat: int) -> Element:
    # Some CI servers keep one case of each name, and a repeat that passed could hide one that failed.
    name = scenario.name if repeat == 1 else f"{scenario.name} (repeat {repeat})"
    case = Element("testcase", name=one_line(name), classname=one_line(scenario.dag), time=f"{scenario.wall_s:.3f}")
    if scenario.verdict == "pass":
        return case
    outcome = SubElement(case, _ELEMENTS.get(scenario.verdict, "system-out"))
    if scenario.verdict in _ELEMENTS:
        messages = [*scenario.reasons, *(finding.message for finding in scenario.findings), scenario.verdict]
        outcome.set("message", one_line(messages[0]))
    if scenario.verdict == "fail" and scenario.findings:
        outcome.set("type", one_line(scenario.findings[0].code))
    outcome.text = "\n".join(map(plain_text, explain_scenario(scenario)))
    return case

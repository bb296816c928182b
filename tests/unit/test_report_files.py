import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support import results as made

from airflow_chaos.errors import InputError
from airflow_chaos.report.expectations import expected_and_observed
from airflow_chaos.report.files import read_results, write_reports, write_results
from airflow_chaos.report.junit import render_junit
from airflow_chaos.report.markdown import render_markdown
from airflow_chaos.report.overview import Overview
from airflow_chaos.report.page import render_page
from airflow_chaos.report.timeline import chart
from airflow_chaos.results import Finding, Span, Timeline


@pytest.mark.parametrize("results", [made.mixed(), made.hostile(), made.run_of()], ids=["mixed", "hostile", "empty"])
def test_four_files_are_written_and_the_results_read_back(tmp_path, results):
    write_reports(results, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"results.json", "junit.xml", "summary.md", "report.html"}
    assert read_results(tmp_path) == read_results(tmp_path / "results.json") == results


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ('{"format": 1, "airfl', "not valid JSON"),
        ("[]", "the top level"),
        (json.dumps({"airflow_version": "3", "proxy": "toxiproxy", "scenarios": [{}]}), r"scenarios\.0\.name"),
        ('{"format": 2}', "format 2.*Upgrade"),
    ],
)
def test_unreadable_results_name_the_file_and_the_cause(tmp_path, content, cause):
    if content:
        (tmp_path / "results.json").write_text(content)
    with pytest.raises(InputError, match=rf"results\.json.*{cause}"):
        read_results(tmp_path)


def test_a_folder_that_cannot_be_made_is_bad_input(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        write_results(made.run_of(), tmp_path / "file")


def test_reports_import_nothing_that_touches_a_process():
    code = "import sys; from airflow_chaos.report import files, merging, page, terminal; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    parts = {module.split(".")[1] for module in modules if module.startswith("airflow_chaos.")}
    assert "report" in parts
    assert not parts & {"stack", "runner", "faults", "warehouse", "rest", "services", "agent"}


def test_defects_are_grouped_and_wrong_data_comes_first():
    slow = made.failed("slow", findings=(Finding(code="retry-wait", task="load", message="Too soon."),))
    elsewhere = made.failed("red", run_state="failed", findings=(made.duplicate_rows(subject="items"),))
    mapped = made.failed("b", findings=(made.duplicate_rows(task="load[2]"),))
    defects = Overview(made.run_of(slow, elsewhere, made.failed("a"), mapped)).defects("fail")
    assert [[scenario.name for scenario in defect.scenarios] for defect in defects] == [["a", "b"], ["red"], ["slow"]]


def test_junit_maps_verdicts_and_tells_repeats_apart():
    results = made.mixed()
    results = results.model_copy(update={"scenarios": (*results.scenarios, made.passed())})
    suite = ElementTree.fromstring(render_junit(results)).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["8", "3", "1", "1"]
    outcomes = [" ".join(child.tag for child in case) for case in suite.iter("testcase")]
    assert outcomes == ["", "failure", "failure", "failure", "error", "system-out", "skipped", ""]
    assert len({case.get("name") for case in suite.iter("testcase")}) == 8
    assert "Replay: airflow-chaos run" in suite.find("testcase/failure").text


def test_an_interrupted_run_passes_in_no_report():
    results = made.run_of(made.passed(), interrupted=True)
    assert ElementTree.fromstring(render_junit(results)).get("errors") == "1"
    assert "interrupted" in render_markdown(results, []).splitlines()[0]
    assert "<h1>The run was interrupted" in render_page(results, [])


def test_hostile_text_stays_text_in_xml():
    case = ElementTree.fromstring(render_junit(made.hostile()).encode()).find("testsuite/testcase")
    assert r"\x1b[2J\x00\x9b ]]>" in case.get("name")
    assert "<img src=x" in case.find("failure").text


def test_hostile_text_stays_text_in_markdown():
    markdown = render_markdown(made.hostile(), [made.run_of()])
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    assert not {token.type for token in tokens + inline} & {"html_block", "html_inline", "link_open", "em_open"}
    assert "h1" not in {token.tag for token in tokens}
    assert sum(token.type == "td_open" for token in tokens) == 2
    assert any("<img src=x" in token.content for token in inline)


def test_a_short_try_is_readable_beside_a_long_wait():
    bars = [bar for bar in chart(made.passed(), 40).tasks[-1].bars if not bar.kind.startswith("thin")]
    assert [bar.label for bar in bars] == ["✕1", "5m", "✓2"]
    first, wait, second = bars
    assert wait.width > min(first.width, second.width) > 8
    assert first.left < chart(made.passed(), 40).faults[0].bars[0].left < wait.left < second.left


def test_a_timeline_of_one_instant_can_be_drawn():
    timeline = Timeline(tasks={"empty": (Span(state="success", try_number=0, start=0, end=0),)})
    [row] = chart(made.passed(timeline=timeline, scenario_s=0, faults=()), 40).tasks
    assert [bar.label for bar in row.bars] == ["✓"]


def test_only_a_run_that_the_harness_cleared_has_a_recovery():
    assert chart(made.recovered(), 40).recovery.width > 0
    assert chart(made.passed(), 40).recovery is None


def test_a_large_dag_keeps_the_row_that_matters_and_counts_the_rest():
    drawn = chart(made.wide(500), 40)
    assert drawn.tasks[-1].name == "load"
    assert len(drawn.tasks) + len(drawn.folded["success"]) == 500


def test_an_unmet_expectation_is_marked_beside_what_happened():
    scenario = made.failed(findings=(Finding(code="expectation", task="load", message="No."),))
    run, load = expected_and_observed(scenario)
    assert (run.unmet, load.unmet) == (False, True)
    red = made.failed(findings=(Finding(code="expectation", task="load", subject="run", message="No."),))
    assert [line.unmet for line in expected_and_observed(red)] == [True, False]
    assert (load.expected, load.observed) == ("2 tries, waits 5m", "success, 2 tries, waits 5m")

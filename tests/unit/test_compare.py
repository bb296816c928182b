import json
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest
from support.command import chaos
from support.results import caught, duplicate_rows, failed, hostile, inconclusive, passed, run_of

from airflow_chaos.compare.comparing import compare_results
from airflow_chaos.compare.model import Comparison, Side
from airflow_chaos.compare.rendering import write_comparison
from airflow_chaos.dagspec import Interval
from airflow_chaos.report.files import write_results
from airflow_chaos.results import CleanSummary, Content, Finding, Imports, ScenarioResult, TaskResult

SAME = {"name": "s", "dag": "d"}
GOOD, BAD, UNSURE = passed(**SAME), failed(**SAME), inconclusive(**SAME)
DAY = datetime(2026, 3, 2, tzinfo=UTC)
SIDE = Side(airflow_version="3.4.1", folder="side")


def compared(before, after, **both):
    """Each side is results, or a list of scenarios."""
    before, after = (run_of(*side, **both) if isinstance(side, list) else side for side in (before, after))
    return Comparison(before=SIDE, after=SIDE, **vars(compare_results(before, after)))


def summary(comparison):
    return [(change.kind, change.aspect) for change in comparison.changes], comparison.exit_code


def with_load(**fields):
    return passed(**SAME, tasks={"load": TaskResult(**{"state": "success", "tries": 2} | fields)})


def with_output(day=DAY, state="success", **content):
    clean = CleanSummary(state=state, output={"orders": Content(**{"rows": 5, "digest": "a"} | content)})
    return passed(**SAME, clean=clean, interval=Interval(logical_date=day, start=day, end=day))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([GOOD], [GOOD], ([], 0)),
        ([GOOD], [BAD], ([("regression", "verdict")], 1)),
        ([BAD], [GOOD], ([("fix", "verdict")], 0)),
        ([BAD], [BAD], ([], 0)),
        ([GOOD], [UNSURE], ([], 3)),
        ([UNSURE], [GOOD], ([], 3)),
        ([UNSURE], [BAD], ([], 3)),
        ([UNSURE], [UNSURE], ([], 3)),
        ([GOOD], [UNSURE, GOOD], ([], 0)),
        ([GOOD, GOOD], [BAD, GOOD], ([], 3)),
        ([BAD, GOOD], [BAD, BAD], ([], 3)),
        ([BAD, GOOD], [GOOD, GOOD], ([], 0)),
        ([GOOD], [], ([], 3)),
        ([], [BAD], ([], 3)),
        ([], [], ([], 3)),
        ([GOOD], [GOOD, passed()], ([("change", "scenario")], 0)),
    ],
)
def test_verdicts(before, after, expected):
    assert summary(compared(before, after)) == expected


def test_a_failure_on_both_sides_is_listed_but_a_further_defect_is_a_regression():
    assert [note.scenario for note in compared([BAD], [BAD]).failing_on_both] == ["s"]
    worse = failed(**SAME).model_copy(update={"findings": (duplicate_rows(), Finding(code="stuck", message="Stuck."))})
    assert summary(compared([BAD], [worse])) == ([("regression", "verdict")], 1)


def test_a_known_failure_that_goes_away_is_a_fix_although_its_verdict_is_fail():
    repaired = passed(**SAME, verdict="fail", known_failure=("duplicate-rows",), reasons=("It did not occur.",))
    assert summary(compared([caught(**SAME)], [repaired])) == ([("fix", "verdict")], 0)
    assert summary(compared([repaired], [caught(**SAME)])) == ([("regression", "verdict")], 1)


def test_a_change_is_confirmed_only_by_two_runs_of_each_side():
    assert compared([GOOD, GOOD], [BAD, BAD]).changes[0].confirmed
    assert not compared([GOOD], [BAD, BAD]).changes[0].confirmed


def test_an_interrupted_side_is_no_pass():
    assert compared([GOOD], run_of(GOOD, interrupted=True)).exit_code == 3


POKE = ("scheduled", "running", "up_for_reschedule")


@pytest.mark.parametrize(
    ("before", "after", "aspects"),
    [
        ({"waits_s": (300,)}, {"waits_s": (300.2,)}, []),
        ({"waits_s": (300,)}, {"waits_s": (302,)}, ["waits"]),
        ({"states": ("queued", "scheduled", "queued", "running")}, {"states": ("queued", "running")}, []),
        ({"states": POKE * 2}, {"states": POKE * 5}, []),
        ({"states": ("running", "success")}, {"states": ("running", "restarting", "success")}, ["states"]),
        ({"waits_s": (1,)}, {"tries": 3, "waits_s": (1, 1)}, ["tries"]),
        ({"callbacks": {"retry": 1}}, {"callbacks": {"retry": 2}}, ["callbacks"]),
        ({"callbacks": {"retry": 0}}, {}, []),
        ({}, {"state": "skipped"}, ["state"]),
    ],
)
def test_a_tasks_course_without_timing_noise(before, after, aspects):
    assert summary(compared([with_load(**before)], [with_load(**after)])) == ([("change", it) for it in aspects], 0)


def test_a_difference_that_a_second_run_does_not_show_is_no_change():
    comparison = compared([with_load()], [with_load(tries=3), with_load()])
    assert summary(comparison) == ([], 0)
    assert [note.message for note in comparison.unconfirmed] == ["The tries of `load` went from 2 to 3."]


def test_it_does_not_matter_which_mapped_instance_met_the_fault():
    def mapped(*tries):
        return passed(**SAME, tasks={f"load[{i}]": TaskResult(state="success", tries=n) for i, n in enumerate(tries)})

    assert summary(compared([mapped(1, 2)], [mapped(2, 1)])) == ([], 0)
    assert summary(compared([mapped(1, 2)], [mapped(2, 2)])) == ([("change", "tries")], 0)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"digest": "b"}, "different values"),
        ({"digest": None}, "disagree on one side"),
        ({"rows": 6}, "from 5 to 6"),
        ({"ignored": ("id",)}, "not be compared"),
    ],
)
def test_the_clean_runs_output(content, words):
    (change,) = compared([with_output()], [with_output(**content)]).changes
    assert (change.aspect, words in change.message) == ("output", True)


def test_output_of_another_date_is_not_compared_and_that_is_said():
    (change,) = compared([with_output()], [with_output(DAY + timedelta(days=1), digest="b")]).changes
    assert (change.aspect, "not compared" in change.message) == ("interval", True)


def test_a_dag_that_now_fails_with_no_fault_is_a_regression():
    broken = with_output(state="failed").model_copy(update={"verdict": "inconclusive"})
    assert summary(compared([with_output()], [broken])) == ([("regression", "clean-run")], 1)
    whole_dag = broken.model_copy(update={"name": "d"})
    assert summary(compared([with_output()], [whole_dag], command="explore")) == ([("regression", "clean-run")], 1)


def test_a_new_cut_is_a_regression_only_if_its_defect_is_new():
    new_cut = failed(name="another cut", dag="d")
    assert summary(compared([GOOD], [GOOD, new_cut], command="explore")) == ([("regression", "scenario")], 1)
    assert summary(compared([BAD], [BAD, new_cut], command="explore")) == ([("change", "scenario")], 0)


def test_import_errors():
    never_ran = ScenarioResult(**SAME, verdict="inconclusive")
    fine = run_of(GOOD, imports=Imports(dags={"d": "d.py", "unused": "d.py"}))
    broken = run_of(never_ran, imports=Imports(errors={"d.py": "Traceback\nImportError: no x"}))
    assert [(it.scenario, it.kind) for it in compared(fine, broken).changes] == [
        ("s", "regression"),
        ("unused", "regression"),
    ]
    assert summary(compared(broken, fine)) == ([("fix", "import")] * 2, 0)
    assert summary(compared(broken, broken)) == ([], 3)


@pytest.mark.parametrize("run", [BAD, UNSURE])
def test_a_dag_that_imports_only_now_is_no_pass_unless_its_scenarios_pass(run):
    absent = run_of(ScenarioResult(**SAME, verdict="inconclusive"), imports=Imports())
    assert summary(compared(absent, run_of(run, imports=Imports(dags={"d": "d.py"})))) == ([("fix", "import")], 3)


def test_a_dag_that_no_longer_writes_anything_is_no_pass():
    idle = ScenarioResult(name="d", dag="d", verdict="skipped", reasons=("It wrote nothing.",))
    comparison = compared([BAD, passed("other", "e")], [idle, passed("other", "e")], command="explore")
    assert summary(comparison) == ([], 3)
    assert [note.message for note in comparison.not_judged] == ["It is skipped on the --to side. It wrote nothing."]
    assert summary(compared([idle], [idle], command="explore")) == ([], 0)


def test_a_shard_cannot_tell_that_the_defect_of_a_new_cut_is_new():
    assert summary(compared([GOOD], [GOOD, failed("moved here", "d")], command="explore", shard="1/2")) == ([], 3)


def test_users_text_stays_text(tmp_path):
    nasty = hostile().scenarios[0]
    before, after = run_of(passed(name=nasty.name, dag=nasty.dag)), run_of(nasty)
    write_comparison(compared(before, after), before, after, tmp_path)
    assert "<img" in nasty.model_dump_json()
    assert "<img" not in (tmp_path / "report.html").read_text()
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("failures") == "1"
    assert json.loads((tmp_path / "comparison.json").read_text())["changes"][0]["scenario"] == nasty.name


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "nothing to compare"),
        (("--from", "latest", "--to", "a"), "neither an Airflow version"),
        (("--from", "a", "--to", "a", "-k", "x"), "compared whole"),
        (("--from", "a", "--to", "a", "--migrate"), "runs both sides now"),
        (("--from", "a", "--from-config", "chaos.yaml"), "Leave out --from-config"),
    ],
)
def test_bad_usage(tmp_path, arguments, words):
    write_results(run_of(GOOD), tmp_path / "a")
    finished = chaos("compare", *arguments, cwd=tmp_path)
    assert (finished.code, words in finished.text) == (2, True), finished.text

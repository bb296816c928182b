"""Expectations, the verdict, advice, and what results say about the run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.histories import DROP, Script, codes, lost_reply, table, try_

from airflow_chaos import history as h
from airflow_chaos.checks.clean import summarize_clean
from airflow_chaos.checks.verdict import judge
from airflow_chaos.evidence import TableCount
from airflow_chaos.results import Finding
from airflow_chaos.scenario.vocabulary import CODES

DOUBLED = [table(duplicated=100)]
FAILED_CLEAN = {"state": "failed", "tasks": {"load": "failed"}, "errors": {"load": "KeyError: 'region'"}}


def advice(result):
    return {each.code for each in result.advice}


@pytest.mark.parametrize(
    ("line", "holds", "breaks"),
    [
        ("state", "success", "failed"),
        ("tries", 2, 1),
        ("waits", [{"low": 299, "high": 301}], [{"low": 30, "high": 59}]),
        ("waits", [{"low": 300, "high": 300}], []),
        ("states", ["running", "up_for_retry", "running", "success"], ["running", "success"]),
        ("states", ["queued", "running", "up_for_retry", "queued", "running", "success"], ["queued", "running"]),
        ("callbacks", {"failure": 0}, {"retry": 1}),
    ],
)
def test_task_expectations(line, holds, breaks):
    assert lost_reply(expect={"tasks": {"load": {line: holds}}}).judge().verdict == "pass"
    assert codes(lost_reply(expect={"tasks": {"load": {line: breaks}}}).judge()) == ["expectation"]


@pytest.mark.parametrize(
    ("key", "failing"), [("load[0]", []), ("load[1]", ["load[1]"]), ("load", ["load[1]"]), ("load[7]", ["load[7]"])]
)
def test_expectations_of_a_mapped_task(key, failing):
    script = Script({"load": {"mapped": True, "retries": 1}}, faults=[DROP], expect={"tasks": {key: {"tries": 1}}})
    script.ok("load[0]").begin("load[1]").land().retry().heal().ok("load[1]", 2)
    assert [finding.task for finding in script.judge().findings] == failing


@pytest.mark.parametrize(
    ("expect", "expected"),
    [({"finishes_within": 301}, []), ({"finishes_within": 299}, ["expectation"]), ({"run": "failed"}, ["expectation"])],
)
def test_run_expectations(expect, expected):
    assert codes(lost_reply(expect=expect).judge()) == expected


@pytest.mark.parametrize(
    ("counted", "verdict"),
    [
        ([{"rows": 100}], "pass"),
        ([{"rows": 200}], "fail"),
        ([{"rows": 100, "repeated_keys": 3}], "fail"),
        ([{"error": "no such table"}], "fail"),
        ([], "inconclusive"),
    ],
)
def test_table_expectations(counted, verdict):
    script = lost_reply(expect={"tables": {"orders": {"rows": 100, "unique": ["id"]}}})
    assert script.settle(tables=[TableCount(table="orders", **each) for each in counted]).judge().verdict == verdict


@pytest.mark.parametrize("explored", [False, True])
def test_a_red_run_is_judged_before_the_harness_clears_it(explored):
    script = Script({"load": {}}, faults=[DROP], start={"explored": explored}).begin().land().fail().settle("failed")
    result = script.heal().clear(load=1).ok(number=2).judge()
    assert codes(result) == ([] if explored else ["expectation"])
    assert ("red-run" in advice(result)) == explored
    assert (result.run_state, result.tasks["load"].tries, result.recovery_s) == ("failed", 1, None)
    assert result.timeline.tasks["load"][-1].start > result.timeline.settled


def test_results_describe_the_run():
    result = lost_reply().judge(tables=[table(ignored={"id": "a sequence"})])
    load, (fault,) = result.tasks["load"], result.faults
    assert (load.state, load.tries, load.waits_s) == ("success", 2, (300,))
    assert load.states[:5] == ("scheduled", "queued", "running", "up_for_retry", "scheduled")
    assert (fault.task, fault.point, fault.touched) == ("load", "after_commit", True)
    assert result.wall_s < 1 and 0 < result.recovery_s < 1 and 300 < result.scenario_s < 301
    assert result.ignored_columns == {"orders": {"id": "a sequence"}}
    waiting = result.timeline.tasks["load"][3]
    ((skip_start, skip_end),) = result.timeline.skips
    assert waiting.start < skip_start < skip_end < waiting.end
    assert "connection lost" in waiting.error


def earlier_date_fails():
    script = Script().create_run("2026-03-01", "earlier").begin("2026-03-01/load").fail()
    return script.add(h.RunState(run="2026-03-01", state="failed")).ok().finish(tables=DOUBLED)


def refused():
    script = Script({"load": {}}).begin().add(h.Refused(of=try_(), address="db.example:5432"))
    return script.fail().finish("failed")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (Script(faults=[DROP], expect={"tasks": {"load": {"tries": 2}}}).ok().finish(), "never landed"),
        (Script(faults=[DROP | {"at": {"task": "load", "try": 2}}]).ok().finish(), "no try 2 of `load`"),
        (Script(faults=[DROP | {"at": {"task": "load", "point": "mid_copy"}}]).ok().finish(), "never came to mid_copy"),
        (Script(faults=[DROP]).add(h.FaultLanded(fault=0)).ok().finish(), "nothing used `warehouse`"),
        (lost_reply().add(h.Aborted(reason="the scheduler died")).finish(tables=DOUBLED), "The scheduler died."),
        (lost_reply().settle().add(h.Compared(tables=DOUBLED)), "cut short"),
        (lost_reply().settle().add(h.Finished()), "never compared"),
        (lost_reply(clean=FAILED_CLEAN).finish(tables=DOUBLED), "`load` failed with `KeyError: 'region'`"),
        (lost_reply(clean=FAILED_CLEAN, expect={"run": "any"}, start={"explored": True}).finish(), "no faults"),
        (lost_reply(clean={"doubts": ["Two clean runs differ."]}).finish(tables=DOUBLED), "Two clean runs differ."),
        (lost_reply().finish(tables=[table(doubt="every column is ignored")]), "every column is ignored"),
        (Script().finish(), "no tasks"),
        (Script().begin().finish("running"), "had not ended"),
        (earlier_date_fails(), "earlier date `2026-03-01`"),
        (refused(), "`db.example:5432`"),
    ],
)
def test_inconclusive(script, reason):
    result = judge(script.history)
    assert (result.verdict, result.findings) == ("inconclusive", ())
    assert reason in " ".join(result.reasons)


def test_a_refusal_that_the_task_lives_with_is_advice():
    result = lost_reply().add(h.Refused(of=try_(number=2), address="telemetry.example:443")).judge()
    assert result.verdict == "pass"
    assert "refused-connection" in advice(result)


def test_a_definite_finding_outranks_other_doubts():
    doubt = "Two clean runs left different rows in audit."
    script = lost_reply(faults=[DROP, DROP], clean={"doubts": [doubt]})
    result = script.judge(tables=[*DOUBLED, table("audit", doubt=doubt)])
    assert (result.verdict, codes(result), len(result.reasons)) == ("fail", ["duplicate-rows"], 2)


def test_ignored_columns_never_hide_an_extra_row():
    assert lost_reply().judge(tables=[table(duplicated=1, doubt="every column is ignored")]).verdict == "fail"


@pytest.mark.parametrize(
    ("known", "faults", "tables", "verdict", "reason"),
    [
        (["duplicate-rows"], [DROP], DOUBLED, "caught", None),
        (["duplicate-rows"], [DROP], [], "fail", "did not occur"),
        (["duplicate-rows", "stuck"], [DROP], DOUBLED, "fail", "`stuck` did not occur"),
        (["duplicate-rows"], [DROP], [table(duplicated=1, changed=1)], "fail", "does not list `changed-rows`"),
        (["duplicate-rows"], [DROP, DROP], [], "inconclusive", "never landed"),
    ],
)
def test_known_failures(known, faults, tables, verdict, reason):
    result = lost_reply(known_failure=known, faults=faults).judge(tables=tables)
    assert result.verdict == verdict
    assert reason in result.reasons[0] if reason else not result.reasons


def test_a_users_checks():
    def one_commit(history):
        if len(history.all(h.Committed)) > 1:
            yield Finding(code="one-commit", message="It committed twice.")

    def broken(history):
        raise KeyError("oops")

    history = lost_reply().finish().history
    assert codes(judge(history, [one_commit])) == ["one-commit"]
    result = judge(history, [broken])
    assert result.verdict == "inconclusive"
    assert "`broken` raised `KeyError: 'oops'`" in result.reasons[0]


def test_advice_about_retries():
    tasks = {"load": {}, "sum": {"retries": 1}, "wait": {"retries": 1, "operator": "FileSensor"}}
    result = Script(tasks).begin().contact().succeed().ok("sum").ok("wait").judge()
    assert result.verdict == "pass"
    assert [(each.code, each.task) for each in result.advice] == [
        ("no-retries", "load"),
        ("needless-retries", "sum"),
        ("no-failure-callback", None),
    ]
    assert advice(lost_reply(faults=[DROP | {"for": 599}], dag={"has_failure_callback": True}).judge()) == set()
    assert "short-retry-budget" in advice(lost_reply(faults=[DROP | {"for": 601}]).judge())


@pytest.mark.parametrize(("period", "advised"), [(3600, True), (86400, False)])
def test_advice_about_backoff(period, advised):
    result = Script({"load": {"retries": 3, "backoff": 2}}, dag={"period": period}).ok().judge()
    assert ("backoff-passes-next-run" in advice(result)) == advised


def test_summary_of_a_clean_run():
    script = Script({"load": {"retries": 1}, "later": {}}, clean=None).begin().retry("ValueError: cold cache")
    clean = summarize_clean(script.begin(number=2).contact().sleep(2).succeed().finish().history)
    assert (clean.state, clean.tasks, clean.doubts) == ("success", {"load": "success"}, ())
    assert (clean.errors, clean.contacts) == ({"load": "ValueError: cold cache"}, {"load": ("warehouse",)})
    assert clean.seconds == {"load": pytest.approx(2, abs=0.01)}


@pytest.mark.parametrize(
    ("script", "doubt"),
    [
        (Script().finish(), "no tasks"),
        (Script().begin().stall(), "stopped making progress"),
        (refused(), "allow_hosts"),
    ],
)
def test_doubts_about_a_clean_run(script, doubt):
    assert doubt in " ".join(summarize_clean(script.history).doubts)


def test_a_stored_history_gets_the_same_result(tmp_path):
    history = lost_reply().finish(tables=DOUBLED).history
    history.save(tmp_path / "history.jsonl")
    assert judge(h.History.load(tmp_path / "history.jsonl")) == judge(history)


def test_checks_import_nothing_that_touches_a_process():
    code = "import sys, airflow_chaos.checks.verdict, airflow_chaos.checks.clean; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    parts = {name.split(".")[1] for name in loaded if name.startswith("airflow_chaos.")}
    assert "checks" in parts
    assert not parts & {"stack", "runner", "faults", "warehouse", "rest", "agent", "services"}


def test_the_manual_explains_every_code():
    root = Path(__file__).parents[2]
    advice_codes = re.findall(r'Advice\(code="([\w-]+)"', (root / "harness/airflow_chaos/checks/advice.py").read_text())
    manual = (root / "docs/findings.md").read_text()
    assert advice_codes
    assert [code for code in (*CODES, *advice_codes) if f"`{code}`" not in manual] == []

"""Poisoned retries, try counts, waits and callbacks."""

import pytest
from support.histories import CLEAR, DATE, DROP, KILL, OVERLAP, Script, codes, try_

from airflow_chaos import history as h
from airflow_chaos.checks import repairs
from airflow_chaos.checks.callbacks import owed_callbacks
from airflow_chaos.checks.retry_model import wait_after
from airflow_chaos.checks.verdict import judge
from airflow_chaos.dagspec import DagSpec, TaskSpec

ANY = {"run": "any"}
DUPLICATE_KEY = 'UniqueViolation: duplicate key value violates unique constraint "orders_pkey"'


def buggy(retries, **options):
    """Its task fails in the clean run too, so that only the bookkeeping is judged."""
    return Script({"load": {"retries": retries}}, clean={"tasks": {"load": "failed"}}, expect=ANY, **options)


def test_a_keyed_insert_poisons_every_retry():
    script = Script(faults=[DROP], expect=ANY).begin().commit().land(point="after_commit").retry().heal()
    script.begin(number=2).contact().retry(DUPLICATE_KEY).begin(number=3).contact().fail(DUPLICATE_KEY)
    (finding,) = script.judge("failed").findings
    assert (finding.code, finding.task, finding.try_number) == ("poisoned-retry", "load", 2)
    assert DUPLICATE_KEY in finding.message
    assert "ON CONFLICT" in finding.repair


@pytest.mark.parametrize(
    ("fault", "contacts", "expected"),
    [
        (DROP, {"load": ["warehouse"]}, []),
        (DROP, {"load": ["billing"]}, ["poisoned-retry"]),
        ({"kind": "restart", "target": "api-server"}, {}, []),
        (KILL, {"load": ["warehouse"]}, ["poisoned-retry"]),
    ],
)
def test_an_active_fault_excuses_the_tries_that_it_could_reach(fault, contacts, expected):
    script = Script(faults=[fault], clean={"contacts": contacts}).begin().land().retry()
    assert codes(script.begin(number=2).retry().heal().ok(number=3).judge()) == expected


@pytest.mark.parametrize(("second_error", "expected"), [("ValueError: try 2", []), (DUPLICATE_KEY, ["poisoned-retry"])])
def test_a_task_that_needs_retries_in_the_clean_run(second_error, expected):
    script = Script(faults=[DROP], clean={"errors": {"load": "ValueError: try 1"}}).begin().land().retry().heal()
    assert codes(script.begin(number=2).retry(second_error).ok(number=3).judge()) == expected


def test_a_downstream_task_that_trips_over_what_was_left():
    script = Script({"load": {"retries": 1}, "check": {"upstream": ["load"]}}, faults=[DROP], expect=ANY)
    script.begin().land().retry().heal().ok(number=2).begin("check").fail("AssertionError: 200 != 100")
    assert [(each.code, each.task) for each in script.judge("failed").findings] == [("poisoned-retry", "check")]


def test_a_task_that_is_there_to_report_a_failure():
    script = Script(
        {"load": {}, "status": {"upstream": ["load"], "trigger_rule": "all_done"}}, faults=[DROP], expect=ANY
    )
    script.begin().land().fail().heal().begin("status").fail("RuntimeError: load failed").settle("failed")
    assert script.clear(load=1, status=1).ok(number=2).ok("status", 2).judge().verdict == "pass"


def test_a_task_that_reports_its_triggered_run():
    script = Script(
        {"start": {"operator": "TriggerDagRunOperator"}},
        other_dags=[DagSpec(id="child", tasks={"load": TaskSpec()})],
        faults=[DROP],
        expect=ANY,
    )
    script.begin("start").create_run("child", "triggered", "child").begin("child/load").land().fail().heal()
    script.add(h.RunState(run="child", state="failed")).states("start", 1, "failed")
    assert script.judge("failed").verdict == "pass"


def test_an_overlap_excuses_no_failure():
    script = Script({"load": {}}, faults=[OVERLAP]).ok().create_run("overlap", "overlap")
    (finding,) = script.begin("overlap/load").land().fail("DuplicateTable: staging").judge().findings
    assert (finding.code, finding.task, finding.repair) == ("poisoned-retry", "overlap/load", repairs.OVERLAP)


def test_a_killed_task_is_failed_with_its_retries_unused():
    script = Script(faults=[KILL], expect=ANY).begin().land().end("failed", "died").heal()
    (finding,) = script.judge("failed").findings
    assert finding.code == "try-count"
    assert "after 1 try, with 2 retries unused" in finding.message


def test_too_many_tries():
    assert codes(buggy(1).begin().retry().begin(number=2).retry().begin(number=3).fail().judge("failed")) == [
        "try-count"
    ]


def test_an_error_that_forbids_retries():
    assert buggy(2).begin().fail(forbids_retry=True).judge("failed").verdict == "pass"


def test_a_clear_renews_the_retries():
    def cleared():
        return buggy(1).begin().retry().begin(number=2).fail().settle("failed").clear(load=2).begin(number=3)

    assert cleared().retry().begin(number=4).fail().judge("failed").verdict == "pass"
    assert codes(cleared().fail().judge("failed")) == ["try-count"]


def test_a_reset_spends_a_try_and_renews_nothing():
    def reset():
        return buggy(1).begin().states("load", 1, "none").begin(number=2)

    assert reset().fail().judge("failed").verdict == "pass"
    assert codes(reset().retry().ok(number=3).judge()) == ["try-count"]


@pytest.mark.parametrize("after_restarting", ["none", "up_for_retry"])
def test_clearing_a_running_task(after_restarting):
    spec = {"retries": 0, "retry_delay": 0, "callbacks": {"retry": 1}}
    script = Script({"load": spec}, faults=[CLEAR]).begin().land().add(h.Cleared(tasks=["load"], by="fault"))
    script.states("load", 1, "restarting").end(after_restarting, "died")
    assert script.ok(number=2).judge().verdict == "pass"


@pytest.mark.parametrize(
    ("retry", "expected"),
    [
        ({"wait": 300.02}, []),
        ({"wait": 300, "waited": 900}, []),
        ({"wait": 299.9}, ["retry-wait"]),
        ({"wait": 600}, ["retry-wait"]),
        ({"wait": 300, "waited": 298}, ["retry-wait"]),
        ({"wait": 7, "policy_wait": 7}, []),
        ({"wait": 300, "policy_wait": 7}, ["retry-wait"]),
    ],
)
def test_waits(retry, expected):
    assert codes(buggy(2).begin().retry(**retry).ok(number=2).judge()) == expected


def test_real_and_skipped_time_add_up_and_earlier_skips_do_not():
    assert buggy(2).begin().retry(waited=100).sleep(200).ok(number=2).judge().verdict == "pass"
    assert codes(buggy(2).begin().retry().begin(number=2).retry(waited=1).ok(number=3).judge()) == ["retry-wait"]


def test_backoff_keeps_counting_after_a_clear():
    def run(counted_as):
        spec = {"retries": 1, "retry_delay": 30, "backoff": 2}
        script = Script({"load": spec}, faults=[CLEAR], clean={"tasks": {}}).ok().clear("fault", load=1)
        return script.begin(number=2).retry(wait=wait_after(script.dag, "load", counted_as, DATE)).ok(number=3).judge()

    assert run(counted_as=2).verdict == "pass"
    assert codes(run(counted_as=1)) == ["retry-wait"]


@pytest.mark.parametrize(("delay", "verdict"), [(300, "inconclusive"), (0, "pass")])
def test_a_wait_that_was_never_seen(delay, verdict):
    script = Script({"load": {"retries": 1, "retry_delay": delay}}, faults=[DROP])
    assert script.begin().land().end("up_for_retry").heal().ok(number=2).judge().verdict == verdict


@pytest.mark.parametrize(
    ("calls", "owed", "wrong"),
    [
        (["retry", "retry", "failure"], 0, []),
        (["retry", "failure"], 1, ["on_retry_callback"]),
        (["retry", "retry", "failure", "failure"], 0, ["on_failure_callback"]),
        ([], 3, ["on_retry_callback", "on_failure_callback"]),
    ],
)
def test_callbacks(calls, owed, wrong):
    script = Script({"load": {"retries": 1, "callbacks": {"retry": 2, "failure": 1}}}, faults=[DROP], expect=ANY)
    script.begin().land().retry().begin(number=2).contact().fail().heal()
    script.add(*(h.CallbackRan(of=try_(number=2), kind=kind) for kind in calls)).finish("failed")
    assert owed_callbacks(script.history) == owed
    assert [(each.code, each.subject) for each in judge(script.history).findings] == [
        ("callback-count", s) for s in wrong
    ]


def test_a_failure_callback_for_a_task_that_recovers():
    script = Script({"load": {"retries": 1, "callbacks": {"failure": 1}}}, faults=[DROP]).begin().land().retry().heal()
    assert codes(script.add(h.CallbackRan(of=try_(), kind="failure")).ok(number=2).judge()) == ["callback-count"]

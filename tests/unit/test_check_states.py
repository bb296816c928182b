"""Transitions, trigger rules, evidence from inside the tasks, and stuck runs."""

import pytest
from support.histories import DROP, Script, codes, try_

from airflow_chaos import history as h
from airflow_chaos.checks.verdict import judge

RUN = ("scheduled", "queued", "running")
UNEXPECTED = ["unexpected-state"]


def plain(tasks=None):
    return Script(tasks or {"load": {}}, clean=None, expect={"run": "any"})


def reach(script, name, state):
    path = {"none": (), "running": RUN, "skipped": (state,)}.get(state, (*RUN, state))
    return script.states(name, int(len(path) > 1), *path)


@pytest.mark.parametrize(
    "states",
    [
        ("success",),
        ("skipped",),
        ("removed",),
        (*RUN, "deferred", *RUN, "success"),
        (*RUN, "up_for_reschedule", *RUN, "skipped"),
        ("scheduled", "queued", *RUN, "success"),
        (*RUN, "skipped", "success"),
    ],
)
def test_legal_paths(states):
    assert plain().states("load", 1, *states).judge().verdict == "pass"


@pytest.mark.parametrize(
    "states",
    [
        ("running", "success"),
        ("scheduled", "queued", "success"),
        (*RUN, "failed", "success"),
        (*RUN, "success", "none", *RUN, "success"),
        (*RUN, "restarting", "success"),
    ],
)
def test_illegal_paths(states):
    assert codes(plain().states("load", 1, *states).judge()) == UNEXPECTED


def test_a_retry_takes_the_next_number():
    assert codes(plain({"load": {"retries": 5}}).begin().retry().ok(number=3).judge()) == UNEXPECTED


def test_a_clear_accounts_for_one_reset_of_its_own_tasks_and_what_follows():
    def cleared():
        script = plain({"a": {}, "b": {"upstream": ["a"]}, "other": {}}).ok("a").ok("b").ok("other")
        return script.clear(a=1).states("b", 1, "none").ok("a", 2).ok("b", 2)

    assert cleared().judge().verdict == "pass"
    assert set(codes(cleared().states("other", 1, "none").ok("other", 2).judge())) == set(UNEXPECTED)
    assert set(codes(cleared().states("b", 2, "none").ok("b", 3).judge())) == set(UNEXPECTED)


@pytest.mark.parametrize(
    ("rule", "allowed", "forbidden"),
    [
        ("all_success", "success success", "success skipped"),
        ("all_success", "success success", "success none"),
        ("all_failed", "failed failed", "failed success"),
        ("all_done", "failed skipped", "failed running"),
        ("all_done_setup_success", "success failed", "success running"),
        ("all_done_min_one_success", "success failed", "failed failed"),
        ("all_skipped", "skipped skipped", "skipped success"),
        ("one_success", "success running", "failed running"),
        ("one_failed", "failed running", "success running"),
        ("one_done", "failed running", "skipped running"),
        ("none_failed", "skipped skipped", "success failed"),
        ("none_failed_min_one_success", "success skipped", "skipped skipped"),
        ("none_skipped", "success failed", "success skipped"),
    ],
)
def test_a_task_starts_only_when_its_rule_allows(rule, allowed, forbidden):
    def run(states):
        script = plain({"a": {}, "b": {}, "load": {"upstream": ["a", "b"], "trigger_rule": rule}})
        for name, state in zip("ab", states.split(), strict=True):
            reach(script, name, state)
        return script.ok().judge("failed")

    assert run(allowed).verdict == "pass"
    assert codes(run(forbidden)) == UNEXPECTED


@pytest.mark.parametrize(
    ("spec", "upstream", "expected"),
    [
        ({}, "failed", []),
        ({}, "success", UNEXPECTED),
        ({"trigger_rule": "all_done"}, "failed", UNEXPECTED),
        ({"trigger_rule": "one_success"}, "failed", []),
        ({"trigger_rule": "one_success"}, "success", UNEXPECTED),
        ({"mapped": True, "trigger_rule": "all_done"}, "failed", []),
    ],
)
def test_upstream_failed_needs_a_cause(spec, upstream, expected):
    script = reach(plain({"a": {}, "load": {"upstream": ["a"]} | spec}), "a", upstream)
    assert codes(script.states("load", 0, "upstream_failed").judge("failed")) == expected


def test_a_failed_setup_reaches_past_its_neighbours():
    tasks = {"up": {"is_setup": True}, "a": {"upstream": ["up"]}, "b": {"upstream": ["a"], "trigger_rule": "all_done"}}
    script = reach(plain(tasks), "up", "failed").states("b", 0, "upstream_failed").states("a", 0, "upstream_failed")
    assert script.judge("failed").verdict == "pass"


def test_mapped_tasks():
    def mapped():
        tasks = {"a": {"mapped": True}, "b": {"mapped": True, "upstream": ["a"]}, "sum": {"upstream": ["b"]}}
        return plain(tasks).begin("a[1]").ok("a[0]")

    assert mapped().ok("b[0]").states("a[1]", 1, "success").ok("b[1]").ok("sum").judge().verdict == "pass"
    assert codes(mapped().ok("b[1]").judge("failed")) == UNEXPECTED
    assert codes(mapped().begin("b[0]").ok("sum").judge("failed")) == UNEXPECTED


def test_a_mapped_task_that_expands_only_after_the_harness_clears_it():
    tasks = {"list": {}, "load": {"mapped": True, "upstream": ["list"]}, "sum": {"upstream": ["load"]}}
    script = Script(tasks, faults=[DROP], expect={"run": "failed"}).begin("list").land().fail().heal()
    script.states("load", 0, "upstream_failed").states("sum", 0, "upstream_failed").settle("failed")
    result = script.clear(list=1, load=0, sum=0).ok("list", 2).ok("load[0]").ok("load[1]").ok("sum").judge()
    assert (result.verdict, result.run_state) == ("pass", "failed")
    assert {name: (task.state, task.tries) for name, task in result.tasks.items()} == {
        "list": ("failed", 1),
        "load": ("upstream_failed", 0),
        "sum": ("upstream_failed", 0),
    }


def test_the_state_of_a_run_follows_its_tasks():
    two = {"a": {}, "b": {"upstream": ["a"]}}
    assert codes(Script(two).ok("a").judge()) == UNEXPECTED
    assert codes(plain().begin().fail().judge()) == UNEXPECTED
    assert (
        codes(Script(two, faults=[DROP], expect={"run": "any"}).begin("a").land().fail().judge("failed")) == UNEXPECTED
    )
    timed_out = plain(two).begin("a").add(h.RunState(state="failed")).end("skipped", "died").states("b", 0, "skipped")
    assert timed_out.judge("failed").verdict == "pass"


@pytest.mark.parametrize(
    ("outcome", "later", "expected"), [("returned", 0, UNEXPECTED), ("died", 0, []), ("died", 10, UNEXPECTED)]
)
def test_two_tries_at_once(outcome, later, expected):
    script = plain().begin().states("load", 1, "none").begin(number=2).sleep(later)
    assert codes(script.add(h.CodeEnded(of=try_(), outcome=outcome)).succeed().judge()) == expected


@pytest.mark.parametrize("number", [1, 2])
def test_code_that_runs_again_after_success(number):
    (finding,) = plain().ok().add(h.CodeStarted(of=try_(number=number))).judge().findings
    assert "ran again after try 1 had succeeded" in finding.message


def test_a_try_that_airflow_never_recorded():
    (finding,) = plain().add(h.CodeStarted(of=try_())).ok(number=2).judge().findings
    assert "never recorded" in finding.message


def test_transitions_may_lag_behind_the_code():
    script = plain().add(h.CodeStarted(of=try_()), h.CodeEnded(of=try_(), outcome="returned"))
    assert script.states("load", 1, *RUN, "success").judge().verdict == "pass"


def test_a_run_that_stalls_with_no_fault_too_is_inconclusive():
    script = Script(faults=[DROP], clean={"state": "running", "doubts": ["It stalled."]}).begin().land().heal().stall()
    result = judge(script.history)
    assert (result.verdict, result.findings) == ("inconclusive", ())


def test_a_stuck_run_names_its_unfinished_tasks():
    script = Script({"a": {}, "b": {"upstream": ["a"]}}, faults=[DROP]).begin("a").land().heal().stall()
    (finding,) = judge(script.history).findings
    assert (finding.code, finding.task) == ("stuck", "a")
    assert "for 1m: `a` stayed running and `b` never started" in finding.message

"""Rebuilding a task's course from polls, and judging what was rebuilt."""

import pytest
from support.histories import DROP, Script, codes, table, try_

from airflow_chaos import history as h
from airflow_chaos.checks.verdict import judge
from airflow_chaos.stack.attach.timeline import Course, Record


def record(number, state, queued=None, ended=None, **more):
    times = (queued - 1, queued, queued + 1) if queued else (None, None, None)
    return Record(number, state, **{"max_tries": 2, "times": times, "ended": ended} | more)


def told(changes):
    """A state in brackets was not observed."""
    return [
        f"waited {it.waited}"
        if it.waited is not None
        else f"due {it.retry_at - it.ended}"
        if it.retry_at
        else f"{it.number} {it.state if it.observed else [it.state]}".replace("'", "")
        for it in changes
    ]


def test_a_whole_try_between_two_polls_is_rebuilt_and_marked():
    course, now = Course(), record(2, "running", queued=31)
    assert course.needs_tries(now)
    assert told(course.advance(now, {1: record(1, "failed", queued=10, ended=20)})) == [
        *("1 [scheduled]", "1 [queued]", "1 [running]", "1 [up_for_retry]"),
        *("2 [scheduled]", "2 [queued]", "2 running", "waited 10"),
    ]
    assert (course.needs_tries(now), told(course.advance(now, {}))) == (False, [])


def test_the_waiting_row_of_airflow_3_4_is_told_as_the_try_that_failed():
    course = Course()
    list(course.advance(record(1, "running", queued=10), {}))
    waiting = record(2, "up_for_retry", retry_at=320).numbered_as_before_3_4()
    assert course.needs_tries(waiting)
    assert told(course.advance(waiting, {1: record(1, "failed", queued=10, ended=20)})) == ["1 up_for_retry", "due 300"]
    assert told(course.advance(waiting, {})) == []


def test_times_left_over_from_the_last_try_measure_no_wait():
    course = Course()
    list(course.advance(record(1, "up_for_retry", queued=10, ended=20), {}))
    assert told(course.advance(record(2, "scheduled", queued=10, ended=20), {})) == ["2 scheduled"]
    assert told(course.advance(record(2, "queued", times=(None, 25, 11)), {})) == ["2 queued", "waited 5"]


@pytest.mark.parametrize("tries", [{}, {1: record(1, "failed", queued=10, ended=20, max_tries=0)}])
def test_a_try_that_was_reset_is_not_taken_for_a_retry(tries):
    course = Course()
    list(course.advance(record(1, "running", queued=10), {}))
    assert told(course.advance(record(2, "scheduled"), tries)) == ["1 [none]", "2 scheduled"]


def test_an_empty_operator_is_given_no_states_that_it_never_had():
    assert told(Course().advance(record(1, "success", times=(None, None, 5), ended=5), {})) == ["1 success"]


def polled(version="2.11.2", task=(), **options):
    start = {"sampled": True, "airflow_version": version}
    return Script({"load": {"retries": 2, **dict(task)}}, start=start, **{"faults": [DROP]} | options)


def retried(script, measured, planned=None, observed=True):
    script.states("load", 1, "running").add(h.FaultLanded(fault=0), h.FaultTouched(fault=0, of=try_()))
    script.add(h.TaskState(of=try_(), state="up_for_retry", observed=observed))
    if planned:
        script.add(h.RetryPlanned(of=try_(), wait=planned))
    script.heal().states("load", 2, "scheduled", "success")
    return script.add(h.RetryPlanned(of=try_(), wait=measured, measured=True)).judge()


@pytest.mark.parametrize(
    ("version", "task", "wait", "found", "verified"),
    [
        ("2.11.2", {}, {"measured": 301}, [], False),
        ("2.11.2", {}, {"measured": 20}, ["retry-wait"], False),
        ("2.11.2", {}, {"measured": 0.1, "observed": False}, [], False),  # it may have been a reset
        ("2.11.2", {"backoff": 2}, {"measured": 20}, [], False),  # max_retry_delay
        ("3.3.0", {}, {"measured": 20}, [], False),  # a retry policy
        ("3.4.1", {}, {"planned": 300, "measured": 301}, [], True),
        ("3.4.1", {}, {"planned": 20, "measured": 21}, [], False),
        ("3.4.1", {}, {"planned": 300, "measured": 21}, ["retry-wait"], True),
    ],
)
def test_a_wait_is_faulted_only_on_proof_and_is_otherwise_called_unverified(version, task, wait, found, verified):
    result = retried(polled(version, task), **wait)
    assert (codes(result), result.reasons) == (found, ())
    assert ("unverified-wait" not in [advice.code for advice in result.advice]) == verified


@pytest.mark.parametrize(("planned", "verdict"), [(300, "pass"), (200, "fail"), (None, "inconclusive")])
def test_expected_waits_are_held_only_against_airflows_own_figure(planned, verdict):
    script = polled("3.4.1", expect={"tasks": {"load": {"waits": ["5m"]}}})
    assert retried(script, measured=302, planned=planned).verdict == verdict


def test_a_gap_between_polls_is_no_illegal_transition_but_a_rerun_is():
    assert polled(faults=[]).states("load", 1, "running", "deferred", "running", "success").judge().verdict == "pass"
    rerun = polled(faults=[]).states("load", 1, "success").states("load", 1, "none").states("load", 2, "success")
    assert codes(rerun.judge()) == ["unexpected-state"]


def test_unused_retries_are_advice_since_the_code_may_have_forbidden_them():
    script = polled(faults=[], clean=None, expect={"run": "failed"}).states("load", 1, "running", "failed")
    result = script.judge("failed")
    assert (result.verdict, [it.code for it in result.advice]) == ("pass", ["unverified-try-count", "no-clean-run"])


def two_tasks(fail_fast):
    script = Script(
        {"load": {}, "other": {}},
        faults=[DROP],
        dag={"fail_fast": fail_fast},
        start={"sampled": True},
        expect={"run": "any"},
    )
    return script.states("load", 1, "running").add(h.FaultLanded(fault=0), h.FaultTouched(fault=0, of=try_()))


@pytest.mark.parametrize(("fail_fast", "verdict"), [(True, "pass"), (False, "fail"), (None, "inconclusive")])
def test_a_task_that_fails_along_with_another_is_blamed_only_if_the_dag_is_known_not_to_fail_fast(fail_fast, verdict):
    script = two_tasks(fail_fast).states("load", 1, "failed").heal().sleep(-1)  # by Airflow's clock it began earlier
    script.states("other", 1, "running", "failed").sleep(1).settle("failed").clear(load=1, other=1)
    result = script.ok(number=2).ok("other", 2).judge()
    assert (result.verdict, "under `attach`" in str(result.reasons)) == (verdict, fail_fast is None)


@pytest.mark.parametrize(("other", "verdict"), [("skipped", "inconclusive"), ("success", "fail")])
def test_rows_that_a_skipped_task_would_have_written_prove_nothing_while_fail_fast_is_unknown(other, verdict):
    script = two_tasks(None).states("other", 1, "running", other).states("load", 1, "failed").heal().settle("failed")
    assert script.clear(load=1).ok(number=2).judge(tables=[table(missing=5)]).verdict == verdict


def test_a_fault_that_the_api_shows_no_trace_of_is_no_pass():
    result = polled().add(h.FaultLanded(fault=0)).states("load", 1, "running", "success").judge()
    assert (result.verdict, "showed no effect" in result.reasons[0]) == ("inconclusive", True)


@pytest.mark.parametrize(("clean", "verdict"), [((), "fail"), (None, "inconclusive")])
def test_a_stall_is_stuck_only_beside_a_clean_run(clean, verdict):
    assert judge(polled(faults=[], clean=clean).states("load", 1, "running").stall().history).verdict == verdict


def test_tasks_of_a_mapped_group_follow_their_own_upstream_instance():
    script = Script({"a": {}, "b": {"upstream": ["a"]}}, start={"sampled": True})
    script.states("a[1]", 1, "running").states("a[0]", 1, "success").states("b[0]", 1, "scheduled", "success")
    assert script.states("a[1]", 1, "success").states("b[1]", 1, "scheduled", "success").judge().verdict == "pass"

"""Budgets and predicted timelines, from DAGs described by hand."""

import sys

import pytest
from support.histories import DATE

from airflow_chaos.checks.retry_model import wait_after
from airflow_chaos.dagspec import DagSpec, TaskSpec
from airflow_chaos.plan.budgets import budgets_of
from airflow_chaos.plan.forecast import forecast
from airflow_chaos.scenario.model import Scenario

AT_LOAD = {"task": "load"}


def etl(dag=(), **load):
    tasks = {"extract": TaskSpec(), "load": TaskSpec(**{"upstream": ("extract",), "retries": 2} | load)}
    return DagSpec(id="etl", tasks=tasks, **dict(dag))


def predict(*faults, try_takes=0, expect=(), **load):
    scenario = Scenario.model_validate({"name": "s", "dag": "etl", "faults": faults, "expect": dict(expect)})
    return forecast(scenario, etl(**load), DATE, try_takes)


def outage(length, kind="drop", **at):
    return {kind: "warehouse", "at": AT_LOAD | at, "for": length}


def course(predicted):
    return predicted.tasks["load"].state, predicted.tasks["load"].tries


def test_two_retries_five_minutes_apart_survive_10_minutes_and_fail_after_19():
    budget = budgets_of(etl(), 180)["load"]
    assert (budget.survives_s, budget.failed_after_s, budget.warnings) == (600, 1140, ())


def test_a_task_that_retries_for_ever_has_a_budget():
    assert budgets_of(etl(retries=sys.maxsize), 0)["load"].survives_s == pytest.approx(300 * sys.maxsize)
    assert "still retrying" in predict(outage("1h"), retries=sys.maxsize, retry_delay=0).notes[0]


@pytest.mark.parametrize(
    ("dag", "word"),
    [
        (etl(has_retry_policy=True), "retry policy"),
        (etl(execution_timeout=60), "timeout of 1m"),
        (etl({"dagrun_timeout": 900}), "dagrun_timeout of 15m"),
        (etl({"period": 900}), "next run"),
    ],
)
def test_what_cuts_a_budget_short_is_named(dag, word):
    (warning,) = budgets_of(dag, 180)["load"].warnings
    assert word in warning


@pytest.mark.parametrize(
    ("length", "expected", "unstable"),
    [
        ("1m", ("success", 2), False),
        ("299s", ("success", 2), True),
        ("301s", ("success", 3), True),
        ("9m50s", ("success", 3), False),
        ("10m", ("success", 3), True),
        ("10m9s", ("failed", 3), True),
        ("10m10s", ("failed", 3), False),
    ],
)
def test_an_outage_that_ends_near_a_retry_is_flagged(length, expected, unstable):
    predicted = predict(outage(length))
    assert (course(predicted), predicted.unstable, len(predicted.warnings)) == (expected, unstable, unstable)


def test_tries_take_time_except_in_an_outage():
    steps = predict(outage("7m", point="after_commit"), try_takes=180).steps
    assert [step.at_s for step in steps] == [360, 360, 660, 780, 1140]
    assert steps[-1].what == "try 3 of `load` succeeds"


def test_waits_have_the_jitter_of_the_run():
    waits = predict(outage("1d"), backoff=2).tasks["load"].waits_s
    assert waits == tuple(wait_after(etl(backoff=2), "load", number, DATE) for number in (1, 2))


def test_a_hang_spends_one_try_unless_tries_time_out():
    assert course(predict(outage("1h", "hang"))) == ("success", 2)
    assert course(predict(outage("1h", "hang"), execution_timeout=60)) == ("failed", 3)
    assert course(predict(outage("1h", "pause"))) == ("success", 1)


def test_faults_on_several_tries_add_up():
    kills = [{"kill": "task", "at": AT_LOAD | {"try": number}} for number in (1, 2, 5)]
    predicted = predict(*kills)
    assert course(predicted) == ("success", 3)
    assert 'on try 5" never lands' in predicted.notes[0]


def test_a_fault_behind_a_failed_task_is_not_followed():
    predicted = predict({"drop": "warehouse"}, outage("1m"))
    assert list(predicted.tasks) == ["extract"]
    assert "taken to strike the first, `extract`" in predicted.notes[0]
    assert "may never land" in predicted.notes[1]


@pytest.mark.parametrize(
    "fault", [{"kill": "scheduler"}, {"restart": "task"}, outage("1m", point="end"), outage("1m", after="5s")]
)
def test_what_the_model_cannot_know_is_not_guessed(fault):
    predicted = predict(fault)
    assert not predicted.steps
    assert predicted.notes[0].startswith("Not predicted")


def test_a_fault_that_names_no_task_minds_the_first_ones_retry_policy():
    dag = DagSpec(id="etl", tasks={"load": TaskSpec(retries=2, has_retry_policy=True)})
    predicted = forecast(Scenario(name="s", dag="etl", faults=[{"drop": "warehouse"}]), dag, DATE, 0)
    assert predicted.notes == ("Not predicted: `load` has a retry policy.",)


def test_an_expectation_that_the_prediction_contradicts_is_flagged():
    (warning,) = predict(outage("7m"), expect={"tasks": {"load": {"tries": 2}}}).warnings
    assert "prediction is 3" in warning

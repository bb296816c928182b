from datetime import UTC, datetime, timedelta, timezone

import pytest

from airflow_chaos.checks.retry_model import retry_budget, wait_after, wait_range
from airflow_chaos.dagspec import DagSpec, TaskSpec


def etl(**task):
    return DagSpec(id="etl", tasks={"load": TaskSpec(**task)})


def ranges(dag, tries=3):
    return [(wait.low, wait.high) for wait in (wait_range(dag, "load", n + 1) for n in range(tries))]


@pytest.mark.parametrize("backoff", [0, 1])
def test_a_fixed_wait_keeps_its_fraction_and_ignores_both_caps(backoff):
    dag = etl(retry_delay=100_000.5, max_retry_delay=10, backoff=backoff)
    assert wait_after(dag, "load", 3, None) == 100_000.5
    assert ranges(dag, 1) == [(100_000.5, 100_000.5)]


def test_backoff_has_airflows_jitter():
    dag = etl(retry_delay=30, backoff=2)
    assert [wait_after(dag, "load", n, None) for n in (1, 2, 3)] == [40, 79, 156]
    assert ranges(dag) == [(30, 59), (60, 119), (120, 239)]


def test_jitter_covers_its_range_and_depends_on_the_stored_instant_alone():
    dag, date = etl(retry_delay=30, backoff=2), datetime(2026, 3, 2, tzinfo=UTC)
    assert {wait_after(dag, "load", 1, date + timedelta(microseconds=n)) for n in range(500)} == set(range(30, 60))
    elsewhere = date.astimezone(timezone(timedelta(hours=2)))
    assert wait_after(dag, "load", 9, elsewhere) == wait_after(dag, "load", 9, date)


def test_caps():
    assert ranges(etl(retry_delay=30, backoff=2, max_retry_delay=90.5)) == [(30, 59), (60, 90.5), (90.5, 90.5)]
    assert ranges(etl(retry_delay=30, backoff=2, max_retry_delay=0), 1) == [(30, 59)]
    assert wait_after(etl(retry_delay=30, backoff=2), "load", 5000, None) == 86400


def test_backoff_waits_at_least_a_second():
    assert wait_after(etl(retry_delay=0, backoff=2), "load", 1, None) == 1


def test_budget():
    budget = retry_budget(etl(retries=2, retry_delay=300), "load", try_takes=180)
    assert (budget.survives, budget.failed_after) == (10 * 60, 19 * 60)
    budget = retry_budget(etl(retries=3, retry_delay=30, backoff=2, execution_timeout=10), "load", try_takes=180)
    assert (budget.survives, budget.failed_after) == (30 + 60 + 120, 59 + 119 + 239 + 4 * 10)
    assert retry_budget(etl(), "load").survives == 0

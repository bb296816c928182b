from datetime import timedelta

import pytest
from support.results import failed, passed, run_of

from airflow_chaos.errors import InputError
from airflow_chaos.report.files import write_results
from airflow_chaos.report.merging import group_nights, read_stored
from airflow_chaos.report.trends import trends
from airflow_chaos.results import Cuts


@pytest.fixture
def group(tmp_path):
    return lambda *runs: group_nights([(tmp_path / f"in{n}", run) for n, run in enumerate(runs)], tmp_path / "out")


def names(night):
    return [scenario.name for scenario in night.scenarios]


def test_shards_merge_into_nights_oldest_first(group):
    cuts = {"orders": Cuts(found=9, tried=2)}
    old, new = group(
        run_of(passed("d"), shard="2/2", night=1),
        run_of(passed("a"), shard="1/2", cuts=cuts),
        run_of(passed("c"), shard="1/2", night=1),
        run_of(passed("b"), shard="2/2", cuts=cuts, proxy="built-in"),
    )
    assert (names(old), names(new)) == (["a", "b"], ["c", "d"])
    assert (old.shard, old.notices, old.exit_code, old.proxy) == (None, (), 0, "built-in")
    assert old.cuts == {"orders": Cuts(found=9, tried=4)}
    assert old.scenarios[0].folder == "../in1/scenarios/orders_upsert"


@pytest.mark.parametrize(
    ("others", "gap"), [([], "is missing"), ([run_of(shard="2/2", interrupted=True)], "was interrupted")]
)
def test_a_night_that_lacks_a_shard_does_not_pass(group, others, gap):
    [night] = group(run_of(passed(), shard="1/2"), *others)
    assert night.exit_code == 3
    assert f"Shard 2/2 {gap}" in night.notices[0]


@pytest.mark.parametrize("other", [{"night": 1}, {"airflow_version": "3.1.8"}, {"command": "explore"}])
def test_a_shard_of_another_run_fills_no_gap(group, other):
    nights = group(run_of(passed(), shard="1/2"), run_of(passed(), shard="2/2", **other))
    assert [night.exit_code for night in nights] == [3, 3]


def test_a_repeated_shard_hides_no_failure(group):
    [night] = group(run_of(failed("a"), shard="1/2"), run_of(passed("a"), shard="1/2"), run_of(shard="2/2"))
    assert night.exit_code == 1
    assert "Shard 1/2 was given 2 times" in night.notices[0]


def test_two_whole_sets_within_an_hour_are_two_nights(group):
    start = run_of().started_at
    runs = [run_of(passed(str(n)), shard=f"{n % 2 + 1}/2", started_at=start + timedelta(minutes=n)) for n in range(4)]
    assert [names(night) for night in group(*runs)] == [["0", "1"], ["2", "3"]]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_only_the_newest_night_is_held_whole(tmp_path, order):
    late = run_of(night=1).started_at + timedelta(hours=11)
    runs = run_of(passed()), run_of(passed(), night=1, shard="1/2"), run_of(failed(), started_at=late, shard="2/2")
    for number, run in enumerate(runs):
        write_results(run, tmp_path / str(number))
    old, new = group_nights(read_stored([tmp_path / str(number) for number in order], whole=False), tmp_path)
    assert [(it.verdict, it.recovery_s, it.tasks) for it in old.scenarios] == [("pass", 240.3, {})]
    assert [it.timeline for it in new.scenarios] == [passed().timeline] * 2


def test_an_impossible_shard_is_bad_input(group):
    with pytest.raises(InputError, match="'3/2' is not a shard"):
        group(run_of(shard="3/2"))


@pytest.mark.parametrize(
    ("nights", "kind"),
    [
        ("p p f", "new"),
        ("- f", "new"),
        ("f", None),
        ("f f", None),
        ("f i f", None),
        ("f p", "fixed"),
        ("c p", "fixed"),
        ("f c", None),
        ("f i", None),
        ("i p", None),
        ("p f f p", "fixed"),
        ("p f p", "flaky"),
        ("f p f", "flaky"),
        ("p f p f f", "flaky"),
        ("p f p p", "flaky"),
        ("pf", "flaky"),
        ("pi", "flaky"),
        ("pf p", "flaky"),
        ("pp", None),
        ("f -", "gone"),
        ("p -", None),
    ],
)
def test_trend(nights, kind):
    verdicts = {"p": "pass", "f": "fail", "i": "inconclusive", "c": "caught"}
    runs = [run_of(*(passed(verdict=verdicts[letter]) for letter in night.strip("-"))) for night in nights.split()]
    assert [trend.kind for trend in trends(runs)] == [kind]


def test_recovery_is_compared_with_the_median_of_earlier_nights():
    [trend] = trends([run_of(passed(recovery_s=seconds)) for seconds in (10, 500, None, 20, 50)])
    assert trend.slowdown == 30

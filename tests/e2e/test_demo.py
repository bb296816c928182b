"""What `make demo` runs."""

from itertools import pairwise
from xml.etree import ElementTree

import pytest
from support.command import REPO, chaos, codes


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return chaos("run", "scenarios/warehouse", cwd=REPO, out=tmp_path_factory.mktemp("demo"))


def test_it_exits_0_on_real_toxiproxy(demo):
    assert demo.code == 0, demo.text
    assert (demo.results["proxy"], demo.results["airflow_version"]) == ("toxiproxy", "3.4.1")


def test_only_the_unsafe_loads_are_caught(demo):
    assert len(demo.scenarios) == len(list((REPO / "scenarios/warehouse").glob("*.yaml")))
    assert {name: codes(it) for name, it in demo.scenarios.items() if it["verdict"] != "pass"} == {
        "lost commit reply, plain INSERT": ["duplicate-rows"],
        "lost commit reply, n = n + 1": ["changed-rows"],
    }


def test_the_terminal_says_that_a_green_run_wrote_twice(demo):
    assert "The run was green, but `order_facts` holds 200 rows where a clean run leaves 100" in demo.text
    assert str(demo.out / "report.html") in demo.text


def test_every_transition_is_recorded(demo):
    scenario = demo.scenarios["load waits out a 1-minute drop"]
    once = ["scheduled", "queued", "running"]
    assert scenario["tasks"]["load"]["states"] == [*once, "up_for_retry", *once, "success"]
    assert scenario["tasks"]["load"]["waits_s"] == [300]
    assert scenario["scenario_s"] > 300 > scenario["wall_s"]


def test_scenarios_run_side_by_side(demo):
    spans = sorted((it[0]["wall"], it[-1]["wall"]) for it in map(demo.history, demo.scenarios))
    assert any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def test_junit_and_html_name_every_scenario(demo):
    cases = {case.get("name") for case in ElementTree.parse(demo.out / "junit.xml").iter("testcase")}
    assert cases == set(demo.scenarios)
    page = (demo.out / "report.html").read_text()
    assert [name for name in demo.scenarios if name not in page] == []

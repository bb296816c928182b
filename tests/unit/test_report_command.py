"""`report`, on the output that a real run left in format 1. Every later version must open it whole."""

import json
import shutil

import pytest
from support.command import REPO, chaos, codes
from support.results import failed, passed, run_of

from airflow_chaos.history import History
from airflow_chaos.report.files import read_results, write_reports, write_results

STORED = REPO / "tests" / "fixtures" / "format-1"
NAME = "lost commit reply, plain INSERT"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def leaves(tree, *place):
    if not isinstance(tree, dict | list):
        return {(*place, tree)}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {leaf for key, branch in branches for leaf in leaves(branch, *place, key)}


def test_no_stored_field_is_lost():
    results = read_results(STORED)
    assert leaves(json.loads((STORED / "results.json").read_text())) <= leaves(results.model_dump(mode="json"))
    path = STORED / results.scenarios[0].folder / "history.jsonl"
    events = [event.model_dump(mode="json") for event in History.load(path)]
    assert leaves(list(map(json.loads, path.read_text().splitlines()))) <= leaves(events)


def test_it_renders_in_place_and_leaves_the_results_alone(stored):
    assert chaos("report", stored, cwd=stored).code == 0
    assert NAME in (stored / "report.html").read_text()
    assert (stored / "results.json").read_bytes() == (STORED / "results.json").read_bytes()


def test_a_recheck_goes_by_the_history_not_by_the_stored_verdict(stored, tmp_path):
    results = read_results(stored)
    emptied = results.scenarios[0].model_copy(update={"verdict": "pass", "findings": ()})
    write_results(results.model_copy(update={"scenarios": (emptied,)}), stored)
    finished = chaos("report", stored, "--recheck", cwd=tmp_path, out=tmp_path / "out")
    assert (finished.scenarios[NAME]["verdict"], codes(finished.scenarios[NAME])) == ("caught", ["duplicate-rows"])
    assert finished.history(NAME)[0]["type"] == "started"


@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_lost_or_damaged_history_is_inconclusive(stored, tmp_path, kept):
    (path,) = stored.rglob("history.jsonl")
    if kept is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    finished = chaos("report", stored, "--recheck", cwd=tmp_path, out=tmp_path / "out")
    assert (finished.code, finished.scenarios[NAME]["verdict"]) == (3, "inconclusive")


def test_the_summary_looks_back_as_far_as_the_page(tmp_path):
    nights = [run_of((failed if night == 1 else passed)("a", "d"), night=night) for night in range(20)]
    write_reports(nights[-1], tmp_path, nights[:-1])
    assert "Flaky" not in (tmp_path / "summary.md").read_text() + (tmp_path / "report.html").read_text()


def test_shards_merge_and_nights_show_trends(tmp_path):
    write_results(run_of(passed(name="a", dag="d")), tmp_path / "monday")
    write_results(run_of(failed(name="a", dag="d"), night=1, shard="1/2"), tmp_path / "one")
    write_results(run_of(passed(name="b"), night=1, shard="2/2"), tmp_path / "two")
    finished = chaos("report", "two", "monday", "one", cwd=tmp_path, out=tmp_path / "out")
    assert (finished.code, list(finished.scenarios)) == (1, ["a", "b"])
    assert "**Newly failing:** a" in (tmp_path / "out" / "summary.md").read_text()
    assert chaos("report", "one", "two", cwd=tmp_path, out=tmp_path / "one").code == 2

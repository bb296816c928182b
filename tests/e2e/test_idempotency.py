"""The shipped pairs on real Airflow: each unsafe DAG is caught, and its repaired twin passes."""

import pytest
from support.command import REPO, chaos, codes

from airflow_chaos.scenario.loading import load_project, load_scenarios

FOLDER = REPO / "scenarios/idempotency"
SCENARIOS = {loaded.path.stem: loaded.scenario for loaded in load_scenarios([FOLDER], load_project(None, REPO))}
EXPLORED = {
    "export_by_appending": {"changed-files", "partial-file"},
    "export_in_place": {"partial-file"},
    "export_by_staging": set(),
    "invoice_with_no_key": {"repeated-side-effect"},
    "invoice_with_stable_key": set(),
    "upload_with_random_key": {"changed-files"},
    "upload_by_staging": set(),
}


@pytest.fixture(scope="module", params=["3.4", *(pytest.param(old, marks=pytest.mark.slow) for old in ("2.11", "3.1"))])
def finished(request, tmp_path_factory):
    return chaos("run", FOLDER, "--airflow", request.param, cwd=REPO, out=tmp_path_factory.mktemp("out"))


def result(finished, stem):
    return finished.scenarios[SCENARIOS[stem].name]


def events(finished, stem, *types):
    return [event for event in finished.history(SCENARIOS[stem].name) if event["type"] in types]


@pytest.mark.parametrize("stem", SCENARIOS)
def test_the_unsafe_are_caught_and_the_repaired_pass(finished, stem):
    scenario, known = result(finished, stem), sorted(SCENARIOS[stem].known_failure)
    assert (scenario["verdict"], codes(scenario)) == ("caught" if known else "pass", known), scenario


def test_an_appended_file_is_compared_by_its_rows(finished):
    (finding,) = result(finished, "file_append")["findings"]
    assert (finding["task"], finding["file"]["rows"]["duplicated"]) == ("export", 101)  # with the second header


def test_mid_write_leaves_half_of_the_file(finished):
    (partial,) = events(finished, "file_in_place", "partial_file")
    assert partial["bytes"] == partial["clean_bytes"] // 2


def test_a_partition_that_every_run_drops_is_missed_by_the_clean_run_alone(finished):
    (compared,) = events(finished, "partition_table", "compared")
    assert [table["missing"] for table in compared["tables"]] == [0]
    (finding,) = result(finished, "partition_table")["findings"]
    assert (finding["task"], finding["statement"]) == ("load", "TRUNCATE order_facts")


def test_overlapping_runs_both_write_before_either_ends(finished):
    seen = [event["type"] for event in events(finished, "overlap_repaired", "file_written", "code_ended")]
    assert seen == ["file_written", "file_written", "code_ended", "code_ended"]


def test_a_stable_key_makes_the_second_request_a_replay(finished):
    requests = events(finished, "request_lost_reply_repaired", "requested")
    assert [(request["status"], request["took_effect"]) for request in requests] == [(201, True), (201, False)]


def test_errors_last_for_their_time(finished):
    assert [request["status"] for request in events(finished, "request_429", "requested")] == [429, 429, 201]


def test_only_spent_retries_page_anyone(finished):
    assert [request["service"] for request in events(finished, "alert_repaired_fails", "requested")] == ["pager"]
    assert events(finished, "alert_repaired_recovers", "requested") == []


@pytest.mark.parametrize(
    ("stem", "advice"),
    [
        ("s3_multipart", ["no-failure-callback", "abandoned-upload"]),
        ("alert_repaired_fails", ["short-retry-budget"]),
        ("alert_repaired_recovers", []),
        ("xcom_data", ["needless-retries", "no-failure-callback"]),
    ],
)
def test_advice(finished, stem, advice):
    assert [piece["code"] for piece in result(finished, stem)["advice"]] == advice


@pytest.mark.slow
def test_explore_needs_no_scenario_to_tell_them_apart(tmp_path):
    explored = chaos("explore", *EXPLORED, cwd=REPO, out=tmp_path / "out")
    for dag in EXPLORED:
        cuts = [cut for cut in explored.results["scenarios"] if cut["dag"] == dag]
        assert {code for cut in cuts for code in codes(cut)} == EXPLORED[dag]
        assert {cut["verdict"] for cut in cuts} <= {"pass", "fail"}
        assert len(cuts) >= 4

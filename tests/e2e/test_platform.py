"""Faults on Airflow itself, and the other versions and executors."""

import json

import pytest
from support.command import REPO, chaos, codes, write_files

VERSIONS = ["2.11.2", "3.0.6", "3.1.8", "3.2.2", "3.3.2"]
KILLED = "a killed task is retried"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    paths = [f"scenarios/platform/{name}.yaml" for name in ("scheduler_killed", "success_reply_lost")]
    return chaos("run", *paths, cwd=REPO, out=tmp_path_factory.mktemp("platform"))


def test_a_task_lost_with_its_scheduler_is_run_again(run):
    scenario = run.scenarios["the scheduler dies under a running task"]
    assert (scenario["verdict"], scenario["tasks"]["work"]["tries"]) == ("pass", 2), run.text
    assert scenario["faults"][0]["healed"] - scenario["faults"][0]["landed"] >= 60 > scenario["wall_s"]
    assert scenario["recovery_s"] > 0
    listed = [event for event in run.history(scenario["name"]) if event["type"] == "tries_listed"]
    assert [event["numbers"] for event in listed] == [[1, 2]]


def test_a_lost_reply_to_the_report_of_success_reruns_nothing(run):
    scenario = run.scenarios["the reply to a task's report of success is lost"]
    assert (scenario["verdict"], scenario["tasks"]["work"]["tries"]) == ("pass", 1), run.text
    assert '"state":"success"' in scenario["faults"][0]["statement"]


def test_the_shortened_timers_are_reported(run):
    assert run.results["settings"]["scheduler.task_instance_heartbeat_timeout"] == "30"


@pytest.mark.slow
def test_the_built_in_suite_needs_no_project(tmp_path):
    finished = chaos("run", "--platform", cwd=tmp_path, out=tmp_path / "out")
    assert finished.code == 0, finished.text
    assert len(finished.scenarios) == len(list((REPO / "scenarios/platform").glob("*.yaml")))


@pytest.mark.slow
def test_airflow_lives_through_each_network_fault_between_its_parts(tmp_path):
    scenarios = {
        f"{kind}-{target}.yaml": json.dumps(
            {"dag": "platform_probe", "faults": [{kind: target, "at": {"task": "work"}, "for": "20s"}]}
        )
        for kind in ("reset", "hang", "latency", "throttle", "truncate")
        for target in ("metadata-db", "execution-api")
    }
    finished = chaos("run", write_files(tmp_path / "scenarios", scenarios), cwd=REPO, out=tmp_path / "out")
    assert [it["verdict"] for it in finished.scenarios.values()] == ["pass"] * 10, finished.text


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_the_warehouse_scenarios_hold_on_every_version(tmp_path, version):
    finished = chaos("run", "scenarios/warehouse", "--airflow", version, cwd=REPO, out=tmp_path)
    assert (finished.code, finished.results["airflow_version"]) == (0, version), finished.text
    assert "take turns" not in finished.text


@pytest.mark.slow
@pytest.mark.parametrize(("name", "code"), [("task_cleared", "stuck"), ("scheduler_killed", "unexpected-state")])
def test_reported_faults_of_3_0_are_found(tmp_path, name, code):
    finished = chaos("run", "--platform", "-k", name, "--airflow", "3.0.6", cwd=tmp_path, out=tmp_path / "out")
    (scenario,) = finished.scenarios.values()
    assert code in codes(scenario), finished.text


SLOW_TO_PARSE = """
import time
from datetime import datetime
from airflow import DAG
from airflow.decorators import task

time.sleep(2)  # so the DAG processor is slow to fail a dead try
with DAG("slow", start_date=datetime(2026, 1, 1), schedule=None):
    task(lambda: None, task_id="work", retries=1, on_retry_callback=lambda context: None)()
"""


@pytest.mark.slow
def test_airflow_2_fails_a_killed_try_once(tmp_path):
    scenario = "dag: slow\nfaults: [{kill: task}]\nexpect: {tasks: {work: {tries: 2, callbacks: {retry: 1}}}}"
    write_files(
        tmp_path, {"chaos.yaml": "stuck_after: 15s", "dags/slow.py": SLOW_TO_PARSE, "scenarios/kill.yaml": scenario}
    )
    finished = chaos("run", "--airflow", "2.11.2", cwd=tmp_path)
    assert finished.code == 0, finished.text


@pytest.mark.slow
def test_airflow_2_has_no_execution_api(tmp_path):
    arguments = ["scenarios/platform/execution_api_dropped.yaml", "--airflow", "2.11.2"]
    finished = chaos("run", *arguments, cwd=REPO, out=tmp_path)
    assert (finished.code, "use metadata-db" in finished.text) == (2, True), finished.text


@pytest.mark.slow
def test_celery(tmp_path):
    config = {
        "airflow": {"executor": "celery"},
        "dags": str(REPO / "dags"),
        "warehouse": {"setup": str(REPO / "sql/schema.sql")},
    }
    write_files(tmp_path, {"chaos.yaml": json.dumps(config)})
    for arguments in ([REPO / "scenarios/warehouse"], ["--platform", "-k", "broker"], ["--platform", "-k", "worker_r"]):
        finished = chaos("run", *arguments, cwd=tmp_path, out=tmp_path / "out")
        assert (finished.code, finished.results["settings"]["core.executor"]) == (0, "CeleryExecutor"), finished.text
        assert "take turns" not in finished.text


@pytest.mark.slow
def test_compare_shows_that_3_0_does_not_retry_a_killed_task(tmp_path):
    def changes(before, after, out):
        finished = chaos("compare", *selection, "--from", before, "--to", after, cwd=tmp_path, out=tmp_path / out)
        listed = json.loads((tmp_path / out / "comparison.json").read_text())["changes"]
        return finished.code, {it["kind"] for it in listed if it["scenario"] == KILLED} - {"change"}

    selection = ["--platform", "-k", "task_killed"]
    assert changes("3.0.6", "3.1.8", "up") == (0, {"fix"})
    old = json.loads((tmp_path / "up/from/results.json").read_text())["scenarios"][0]
    assert "try-count" in codes(old)
    selection = []
    assert changes(tmp_path / "up/to", tmp_path / "up/from", "down") == (1, {"regression"})


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [("3.1.8", "3.4.1"), ("2.11.2", "3.1.8")])
def test_a_retry_that_waits_through_a_migration_ends_on_the_new_version(tmp_path, before, after):
    arguments = ["scenarios/warehouse/drop_1m.yaml", "--from", before, "--to", after, "--migrate"]
    finished = chaos("compare", *arguments, cwd=REPO, out=tmp_path)
    assert finished.code == 0, finished.text
    finished.out = tmp_path / "to"
    (scenario,) = finished.scenarios.values()
    story = [
        it.get("state") or it["version"]
        for it in finished.history(scenario["name"])
        if it["type"] in ("task_state", "migrated")
    ]
    assert story[-6:] == ["up_for_retry", after, "scheduled", "queued", "running", "success"]

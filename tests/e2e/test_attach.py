"""`deployment: attach`, against an Airflow that knows nothing of the harness."""

import json
import signal
import subprocess
import sys

import psutil
import pytest
from support.command import chaos, codes, write_files
from support.plain_airflow import PlainAirflow, request
from support.watching import Watched, eventually

slow = pytest.mark.slow
TEN_ROWS = {"orders": {"rows": 10, "unique": ["order_id"]}}


@pytest.fixture(scope="module", params=["3.4", pytest.param("2.11", marks=slow), pytest.param("3.1", marks=slow)])
def airflow(request):
    with PlainAirflow.running(request.param) as running, pytest.MonkeyPatch.context() as patch:
        for name, value in running.env.items():
            patch.setenv(name, value)
        yield running


def write_project(folder, airflow, scenarios, reset=False, poll_every="0.2s"):
    def control(inject, heal, name="scheduler"):
        return {"inject": airflow.command(inject, name), "heal": airflow.command(heal, name)}

    resetting = {"reset": "reset.sql", "reset_dsn_env": "LOADER_DSN"} if reset else {}
    attach = {
        "url": airflow.url,
        "may_disrupt": airflow.url.removeprefix("http://"),
        "username_env": "STAGING_USER",
        "password_env": "STAGING_PASSWORD",
        "toxiproxy": {"url": airflow.toxiproxy, "proxies": {"warehouse": "their-warehouse"}},
        "warehouse": {"dsn_env": "READER_DSN", **resetting},
        "commands": {
            "scheduler": {"restart": control("stop", "start"), "pause": control("pause", "resume"), "kill": "true"},
            "api-server": {"restart": control("stop", "start", "api")},
            "warehouse": {"pause": control("pause", "resume", "warehouse")},
        },
        "fail_fast": {"hasty": True},
        "poll_every": poll_every,
    }
    files = {f"scenarios/{name}.yaml": json.dumps({"dag": "orders", **it}) for name, it in scenarios.items()}
    config = json.dumps({"deployment": "attach", "attach": attach})
    return write_files(folder, {"chaos.yaml": config, "reset.sql": "TRUNCATE orders;", **files})


def run(folder, airflow, scenarios, **settings):
    return chaos("run", cwd=write_project(folder / "project", airflow, scenarios, **settings), out=folder / "out")


def is_spent(run):
    """The harness leaves a run of its own that it had to cut short."""
    return run["dag_run_id"].startswith("chaos__") and run["state"] in ("failed", "success")


def found_state(airflow):
    proxy, runs = airflow.proxy(), airflow.api("/dags/~/dagRuns")["dag_runs"]
    return {
        "proxy": (proxy["enabled"], [toxic["name"] for toxic in proxy["toxics"]]),
        "paused": {dag["dag_id"]: dag["is_paused"] for dag in airflow.api("/dags")["dags"]},
        "runs": [(it["dag_run_id"], it["state"]) for it in runs if not is_spent(it)],
        "frozen": airflow.scheduler().status() == psutil.STATUS_STOPPED,
    }


@pytest.fixture(autouse=True)
def leaves_all_as_it_found_it(airflow):
    before = found_state(airflow)
    yield
    assert found_state(airflow) == before


def test_a_drop_is_retried_and_leaves_the_rows_of_a_clean_run(tmp_path, airflow):
    load = {"tries": 2, "states": ["running", "up_for_retry", "running", "success"]}
    scenario = {"faults": [{"drop": "warehouse"}], "expect": {"tasks": {"load": load}, "tables": TEN_ROWS}}
    done = run(tmp_path, airflow, {"drop": scenario}, reset=True)
    assert done.code == 0, done.text
    result, history = done.scenarios["drop"], done.history("drop")
    assert (result["verdict"], done.results["real_time"]) == ("pass", True)
    assert [event["of"]["task"] for event in history if event["type"] == "fault_touched"] == ["load"]
    (table,) = next(event["tables"] for event in history if event["type"] == "compared")
    assert (table["rows"], table["clean_rows"], sorted(table["ignored"])) == (10, 10, ["id", "loaded_at"])
    assert "refused" in (done.out / result["folder"] / "logs" / "load.try-1.log").read_text()
    assert airflow.api("/dags/orders/dagRuns")["dag_runs"] == []
    written = done.text + "".join(file.read_text() for file in done.out.rglob("*") if file.is_file())
    assert [name for name, password in airflow.passwords.items() if password in written] == []


def test_a_scheduler_restart_passes_and_the_report_says_that_there_was_no_clean_run(tmp_path, airflow):
    before = airflow.scheduler().pid
    scenario = {
        "conf": {"wait_for": str(airflow.folder / "scheduler.stopping")},
        "faults": [{"restart": "scheduler", "at": {"task": "extract"}}],
        "expect": {"tasks": {"extract": {"tries": 1}, "load": {"tries": 1}}},
    }
    done = run(tmp_path, airflow, {"restart": scenario})
    assert done.code == 0, done.text
    assert [(fault["task"], fault["touched"]) for fault in done.scenarios["restart"]["faults"]] == [("extract", True)]
    assert airflow.scheduler().pid != before
    assert "only `expect.tables` was checked" in (done.out / "summary.md").read_text().replace("\\", "")


def start_midway(tmp_path, airflow):
    """With the proxy cut and silenced, the scheduler frozen, the DAG unpaused and a run under way."""
    faults = [{kind: target, "for": "1h"} for kind, target in (("drop", "warehouse"), ("hang", "warehouse"))]
    scenario = {"faults": [*faults, {"pause": "scheduler", "for": "1h"}]}
    project = write_project(tmp_path / "project", airflow, {"endless": scenario})
    harness = Watched("run", cwd=project, out=tmp_path / "out")
    eventually(lambda: airflow.scheduler().status() == psutil.STATUS_STOPPED or harness.process.poll() is not None)
    assert harness.process.poll() is None, harness.text
    return project, harness


def test_down_heals_what_a_killed_harness_left(tmp_path, airflow):
    toxics = f"{airflow.toxiproxy}/proxies/their-warehouse/toxics"
    request(toxics, "POST", {"name": "theirs", "type": "latency", "attributes": {"latency": 0}})
    project, harness = start_midway(tmp_path, airflow)
    harness.process.kill()
    harness.wait()
    left = found_state(airflow)
    assert (left["proxy"][0], len(left["proxy"][1]), left["frozen"]) == (False, 3, True)
    assert (left["paused"]["orders"], len(left["runs"])) == (False, 1)
    healed = chaos("down", cwd=project)
    assert healed.code == 0, healed.text
    assert found_state(airflow)["proxy"] == (True, ["theirs"])
    request(f"{toxics}/theirs", "DELETE")


@slow
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_harness_heals_by_itself(tmp_path, airflow, number, code):
    project, harness = start_midway(tmp_path, airflow)
    second = chaos("down", cwd=project)
    assert (second.code, "Another command is at work" in second.text) == (3, True)
    harness.process.send_signal(number)
    assert harness.wait() == code, harness.text


@slow
def test_doubled_rows_are_caught_and_a_fault_with_no_effect_is_no_pass(tmp_path, airflow):
    scenarios = {
        "doubled": {"conf": {"careless": True}, "faults": [{"reset": "warehouse"}]},
        "cleared": {"conf": {"careless": True}, "faults": [{"clear": {"task": "load"}}]},
        "outlasted": {"faults": [{"drop": "warehouse", "for": "1h"}], "expect": {"run": "failed"}},
        "no effect": {"faults": [{"kill": "scheduler"}]},
    }
    done = run(tmp_path, airflow, scenarios, reset=True)
    assert {name: (it["verdict"], codes(it)) for name, it in done.scenarios.items()} == {
        "doubled": ("fail", ["duplicate-rows"]),
        "cleared": ("fail", ["duplicate-rows"]),
        "outlasted": ("pass", []),
        "no effect": ("inconclusive", []),
    }, done.text
    assert done.scenarios["outlasted"]["tasks"]["load"]["tries"] == 4


@slow
def test_a_frozen_warehouse_counts_by_the_try_that_it_slows_and_earlier_dates_stay(tmp_path, airflow):
    scenario = {
        "earlier_dates": ["2025-01-01"],
        "faults": [{"pause": "warehouse", "for": "15s"}],
        "expect": {"tasks": {"load": {"tries": 1}}, "tables": {"orders": {"rows": 20}}},
    }
    done = run(tmp_path, airflow, {"frozen": scenario}, reset=True)
    assert done.code == 0, done.text


@slow
def test_a_run_of_theirs_is_left_alone_and_makes_the_scenario_inconclusive(tmp_path, airflow):
    go = tmp_path / "go"
    project = write_project(tmp_path / "project", airflow, {"shared": {"conf": {"wait_for": str(go)}}})
    harness = Watched("run", cwd=project, out=tmp_path / "out")
    eventually(lambda: found_state(airflow)["runs"])
    airflow.api("/dags/orders/dagRuns", "POST", {"dag_run_id": "theirs", "logical_date": "2025-01-01T00:00:00Z"})
    eventually(lambda: ("theirs", "success") in found_state(airflow)["runs"])
    go.touch()
    assert (harness.wait(), "The run theirs of orders" in harness.text) == (3, True), harness.text
    assert found_state(airflow)["runs"] == [("theirs", "success")]
    airflow.api("/dags/orders/dagRuns/theirs", "DELETE")


@slow
def test_a_task_that_fail_fast_skips_raises_no_alarm(tmp_path, airflow):
    scenario = {"faults": [{"drop": "warehouse"}], "expect": {"run": "failed"}}
    done = run(tmp_path, airflow, {dag: {"dag": dag, **scenario} for dag in ("hasty", "hasty_undeclared")}, reset=True)
    assert [it["verdict"] for it in done.scenarios.values()] == ["pass", "inconclusive"], done.text
    assert "fail_fast: {hasty_undeclared: true}" in done.scenarios["hasty_undeclared"]["reasons"][0]


@slow
def test_scenario_files_run_under_pytest(tmp_path, airflow):
    project = write_project(tmp_path, airflow, {"drop": {"faults": [{"drop": "warehouse"}]}})
    done = subprocess.run([sys.executable, "-m", "pytest", "scenarios"], cwd=project, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@slow
def test_the_timeline_survives_a_restart_of_the_api_that_it_is_read_from(tmp_path, airflow):
    fault = {"restart": "api-server", "at": {"task": "extract", "after": "1s"}}
    scenario = {"conf": {"wait_for": str(airflow.folder / "api.stopping")}, "faults": [fault]}
    done = run(tmp_path, airflow, {"blind": scenario})
    assert (done.code, done.scenarios["blind"]["tasks"]["load"]["state"]) == (0, "success"), done.text


@slow
def test_rare_polls_of_a_varied_dag_raise_no_alarm_and_are_marked(tmp_path, airflow):
    states = ["running", "up_for_retry", "running", "up_for_retry", "running", "success"]
    expect = {"tasks": {"capped": {"states": states}, "passed_over": {"state": "skipped"}, "each.second": {"tries": 1}}}
    done = run(tmp_path, airflow, {"varied": {"dag": "varied", "expect": expect}}, poll_every="4s")
    assert done.code == 0, done.text
    result = done.scenarios["varied"]
    assert not all(span["observed"] for span in result["timeline"]["tasks"]["capped"])
    assert {"unverified-wait", "not-observed"} <= {advice["code"] for advice in result["advice"]}
    assert "(not observed)" in (done.out / "report.html").read_text()


@slow
def test_a_paused_dag_is_not_unpaused_if_that_would_start_runs(tmp_path, airflow):
    scheduled = run(tmp_path / "scheduled", airflow, {"nightly": {"dag": "nightly"}})
    assert (scheduled.code, "nightly is paused and has a schedule" in scheduled.text) == (2, True), scheduled.text
    airflow.api("/dags/orders/dagRuns", "POST", {"dag_run_id": "theirs", "logical_date": "2025-01-01T00:00:00Z"})
    waiting = run(tmp_path / "waiting", airflow, {"plain": {}})
    assert (waiting.code, "its run theirs unfinished" in waiting.text) == (2, True), waiting.text
    assert found_state(airflow)["runs"] == [("theirs", "queued")]
    airflow.api("/dags/orders/dagRuns/theirs", "DELETE")

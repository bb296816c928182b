"""The example project gives the same results in containers as it does natively."""

import json
import shutil
import subprocess

import pytest
from compose.engine import remains
from support.command import REPO, chaos, codes

pytestmark = pytest.mark.docker


def example(folder, config=""):
    for name in ("dags", "sql"):
        shutil.copytree(REPO / name, folder / name)
    (folder / "chaos.yaml").write_text(f"{(REPO / 'chaos.yaml').read_text()}\ndeployment: compose\n{config}")
    return folder


def outcomes(finished):
    return {
        name: (it["verdict"], codes(it), it["run_state"], {task: of["states"] for task, of in it["tasks"].items()})
        for name, it in finished.scenarios.items()
    }


def run_watching_the_engine(project, scenarios, out):
    command = ["docker", "events", "--filter=type=container", "--format={{json .}}"]
    log = out.with_suffix(".events")
    with log.open("w") as file, subprocess.Popen(command, stdout=file) as watching:
        try:
            finished = chaos("run", *scenarios, cwd=project, out=out)
        finally:
            watching.terminate()
    return finished, [json.loads(line) for line in log.read_text().splitlines()]


def lives(events, service):
    """What became of each container of the service. A kill is given as its signal."""
    found = {}
    for event in events:
        about = event["Actor"]["Attributes"]
        if about.get("com.docker.compose.service") == service:
            found.setdefault(event["Actor"]["ID"], []).append(about.get("signal") or event["Action"])
    return [" ".join(life) for life in found.values()]


def test_the_warehouse_scenarios_give_the_same_verdicts(tmp_path):
    scenarios = REPO / "scenarios/warehouse"
    in_containers = chaos("run", scenarios, cwd=example(tmp_path / "project"), out=tmp_path / "compose")
    assert in_containers.code == 0, in_containers.text
    assert remains() == []
    native = chaos("run", scenarios, cwd=REPO, out=tmp_path / "native")
    assert outcomes(in_containers) == outcomes(native)
    assert {it["verdict"] for it in in_containers.scenarios.values()} == {"pass", "caught"}
    waited = in_containers.scenarios["load waits out a 1-minute drop"]
    assert waited["scenario_s"] > 300 > waited["wall_s"]


def test_the_schedulers_container_is_restarted_and_paused(tmp_path):
    scenarios = [REPO / f"scenarios/platform/scheduler_{what}.yaml" for what in ("restarted", "paused")]
    finished, events = run_watching_the_engine(example(tmp_path / "project"), scenarios, tmp_path / "out")
    assert [it["verdict"] for it in finished.scenarios.values()] == ["pass", "pass"], finished.text
    life = lives(events, "scheduler")[-1]
    assert "15 die start" in life or "15 9 die start" in life  # SIGTERM, and SIGKILL if it outstays its grace
    assert "pause unpause" in life


def test_celery_survives_a_restart_of_the_brokers_container(tmp_path):
    project = example(tmp_path / "project", "airflow: {executor: celery}")
    scenario = REPO / "harness/airflow_chaos/platform_suite/celery/broker_restarted.yaml"
    finished, events = run_watching_the_engine(project, [scenario], tmp_path / "out")
    assert [it["verdict"] for it in finished.scenarios.values()] == ["pass"], finished.text
    assert "15 die start" in lives(events, "broker")[0]
    assert lives(events, "worker")

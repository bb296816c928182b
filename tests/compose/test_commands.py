"""`up`, `explore`, `compare` and an override file, in containers."""

import json
import secrets
from pathlib import Path

import pytest
from compose.engine import containers, docker, remains
from compose.images import image_for
from support.command import chaos, codes, write_files

pytestmark = pytest.mark.docker

FIXED_PATH = f"/tmp/export-{secrets.token_hex(4)}.txt"
DAGS = f"""
import os, socket
from datetime import datetime, timedelta
from pathlib import Path
from airflow import DAG
from airflow.decorators import task
from airflow.providers.postgres.hooks.postgres import PostgresHook

def insert(n=1):
    PostgresHook("warehouse").run(f"INSERT INTO numbers VALUES ({{n}})")

def neighbourly():
    with socket.create_connection(("cache", 6379)) as cache:
        cache.sendall(b"PING\\r\\n")
        assert cache.recv(7) == b"+PONG\\r\\n"
    assert (os.environ["REGION"], Path("/reference/rate").read_text()) == ("eu$1", "3")
    insert()

def fixed_path():
    with open("{FIXED_PATH}", "x"):  # fails if an earlier run's is still there
        insert()

def own_disk():
    Path("/home/airflow/state").touch()

for load in (insert, neighbourly, fixed_path, own_disk):
    with DAG(load.__name__, start_date=datetime(2026, 1, 1), schedule=None):
        task(load, task_id="load", retries=1, retry_delay=timedelta(minutes=5))()
"""
OVERRIDE = """
services:
  scheduler:
    environment: {REGION: "eu$$1"}
    volumes: ["./reference:/reference:ro"]
  cache:
    image: ${REDIS_IMAGE_NAME}
    ports: ["6379:6379"]
"""
CONFIG = "deployment: compose\nwarehouse: {setup: schema.sql}\n"
FILES = {"dags/loads.py": DAGS, "schema.sql": "CREATE TABLE numbers (n int)"}


@pytest.fixture(scope="class")
def warm(tmp_path_factory):
    slow = "dag: {}\nfaults: [{{latency: warehouse, for: 1s}}]"
    files = {f"scenarios/{dag}.yaml": slow.format(dag) for dag in ("neighbourly", "fixed_path", "own_disk")}
    files["chaos.yaml"] = CONFIG + "compose: {override: override.yaml}\nallow_hosts: [cache]"
    project = write_files(tmp_path_factory.mktemp("warm"), FILES | files | {"override.yaml": OVERRIDE})
    write_files(project, {"reference/rate": "3"})
    started = chaos("up", cwd=project)
    assert started.code == 0, started.text
    yield project
    assert chaos("down", cwd=project).code == 0
    assert remains() == []


@pytest.fixture(scope="class")
def ran(warm, tmp_path_factory):
    return chaos("run", cwd=warm, out=tmp_path_factory.mktemp("ran"))


class TestOnOneStack:
    def test_nothing_is_published_and_there_is_no_route_out(self, warm):
        running = containers()
        assert {"scheduler", "api-server", "metadata-db", "toxiproxy", "cache"} <= set(running)
        assert [name for name, it in running.items() if it["HostConfig"]["PortBindings"]] == []
        (network,) = {name for it in running.values() for name in it["NetworkSettings"]["Networks"]} - {"none"}
        assert json.loads(docker("network", "inspect", network))[0]["Internal"]

    def test_tasks_get_the_override_files_service_variable_and_mount(self, ran):
        assert "Using the warm" in ran.text
        assert ran.scenarios["neighbourly"]["verdict"] == "pass", ran.text

    def test_a_fixed_path_in_tmp_is_put_back_between_runs_and_is_not_this_machines(self, ran):
        assert ran.scenarios["fixed_path"]["verdict"] == "pass", ran.text
        assert not Path(FIXED_PATH).exists()

    def test_a_write_that_cannot_be_put_back_is_never_a_pass(self, ran):
        assert ran.scenarios["own_disk"]["verdict"] == "inconclusive"
        assert "/home/airflow/state in its container" in " ".join(ran.scenarios["own_disk"]["reasons"])

    def test_explore_finds_the_doubled_row(self, warm, tmp_path):
        explored = chaos("explore", "insert", cwd=warm, out=tmp_path / "out")
        assert explored.code == 1, explored.text
        assert {it["verdict"] for it in explored.scenarios.values()} == {"pass", "fail"}
        assert {code for it in explored.scenarios.values() for code in codes(it)} == {"duplicate-rows"}


def test_compare_runs_each_side_on_its_own_image(tmp_path, images):
    sides = {"old": image_for("apache/airflow:2.11.2"), "new": images["AIRFLOW_IMAGE_NAME"]}
    files = {f"{side}.yaml": f"{CONFIG}compose: {{image: '{image}'}}" for side, image in sides.items()}
    files["scenarios/cut.yaml"] = "dag: insert\nfaults: [{drop: warehouse, at: {task: load, point: before_commit}}]"
    project, out = write_files(tmp_path / "project", FILES | files), tmp_path / "out"
    compared = chaos("compare", "--from-config", "old.yaml", "--to-config", "new.yaml", cwd=project, out=out)
    assert compared.code == 0, compared.text
    results = [json.loads((out / side / "results.json").read_text()) for side in ("from", "to")]
    assert [it["airflow_version"] for it in results] == ["2.11.2", "3.4.1"]
    assert [(run["verdict"], run["tasks"]["load"]["tries"]) for it in results for run in it["scenarios"]] == [
        ("pass", 2)
    ] * 2

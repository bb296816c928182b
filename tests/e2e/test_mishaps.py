"""Trouble that no fault caused gives a prompt message that names it, and never a pass."""

import os
import subprocess
import sys

import psutil
import pytest
from support.command import REPO, chaos
from support.loads import fault, write_project
from support.watching import Watched, eventually

pytestmark = pytest.mark.slow

DAGS = """
import time
from datetime import datetime
from airflow.sdk import DAG, task

def hangs():
    time.sleep(3600)

def floods():
    while True:
        print("x" * 100_000)

for load in (hangs, floods):
    with DAG(load.__name__, start_date=datetime(2026, 1, 1)):
        task(load, task_id="load")()
"""
SLOWED = {"dag": "simple", "faults": [fault("pause", "before_commit", "1h", target="task")]}


def reasons(finished, name):
    assert finished.scenarios[name]["verdict"] == "inconclusive", finished.text
    return " ".join(finished.scenarios[name]["reasons"])


def test_a_dag_that_hangs_or_floods_its_log(tmp_path):
    scenarios = {name: {"dag": name} for name in ("hangs", "floods")}
    write_project(tmp_path, scenarios, "stuck_after: 5s\n", {"dags/mishaps.py": DAGS})
    finished = chaos("run", cwd=tmp_path, out=tmp_path / "out")
    assert finished.code == 3
    assert "stopped making progress" in reasons(finished, "hangs")
    assert "`load` has written more than 100 MB to its log" in reasons(finished, "floods")


@pytest.mark.parametrize("call", ["sys.exit(0)", "os._exit(0)"])
def test_a_dag_file_that_exits_at_import(tmp_path, call):
    files = {"dags/quitter.py": f"import os, sys, airflow\ndag = 'quitter'\n{call}\n"}
    finished = chaos("run", cwd=write_project(tmp_path, {"quits": {"dag": "quitter"}}, files=files))
    assert (finished.code, "import error" in finished.text, "quitter.py" in finished.text) == (2, True, True)


@pytest.mark.parametrize(
    ("place", "words"), [("/lane-", "The warehouse died by itself"), ("/metadata", "Postgres died by itself")]
)
def test_a_postgres_that_dies(tmp_path, place, words):
    harness = Watched("run", cwd=write_project(tmp_path / "project", {"slowed": SLOWED}), out=tmp_path / "out")
    eventually(lambda: harness.survivors(lambda it: it.status() == psutil.STATUS_STOPPED))
    servers = harness.survivors(lambda it: it.name() == "postgres" and it.ppid() == harness.process.pid)
    for server in servers:
        if place in server.cwd():
            server.kill()
    assert harness.wait() == 3, harness.text
    assert words in harness.text
    assert harness.survivors() == []


@pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0 or REPO.is_relative_to("/tmp"),
    reason="it mounts a small /tmp of its own",
)
def test_a_full_disk(tmp_path):
    command = 'mount -t tmpfs -o size=150m tmpfs /tmp && cd /tmp && exec "$@"'
    run = [sys.executable, "-m", "airflow_chaos", "run", REPO / "scenarios/warehouse", "--config", REPO / "chaos.yaml"]
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", command, "sh", *run, "--out", "/tmp/out"], capture_output=True, text=True
    )
    text = done.stdout + done.stderr
    assert done.returncode == 3, text
    assert "is full" in text or "No space left" in text, text
    assert "PASS" not in text

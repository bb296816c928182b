"""Trouble that no fault caused gives a prompt message that names it, and never a pass."""

import os
import select
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest
from support.command import REPO, chaos
from support.loads import fault, write_project
from support.watching import Watched, eventually

pytestmark = pytest.mark.slow

DAGS = """
import os, socket, time
from datetime import datetime
from urllib.parse import urlsplit
import psycopg
from airflow.sdk import DAG, task

def hangs():
    time.sleep(3600)

def floods():
    while True:
        print("x" * 100_000)

def squats():
    global squatter
    try:
        psycopg.connect(os.environ["DSN"], autocommit=True).execute("INSERT INTO audit VALUES (1)")
    except psycopg.OperationalError:
        squatter = socket.create_server(("127.0.0.1", urlsplit(os.environ["DSN"]).port))
        raise

for load in (hangs, floods, squats):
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


BAD_IMPORTS = {
    "exits": ("sys.exit(0)", "SystemExit"),
    "quits": ("os._exit(0)", "ends Python's process"),
    "sleeps": ("time.sleep(3600)", "import timeout"),
    "prints": ("while True: print('x' * 100_000)", "import timeout"),
    "retries": ("while True:\n    try: time.sleep(1)\n    except: pass", 'retries.py", line 4'),
}


@pytest.fixture(scope="module")
def bad_imports(tmp_path_factory):
    """Each file names `simple`, so it is parsed ahead of that DAG's own."""
    files = {
        f"dags/bad_{name}.py": f"import os, sys, time, airflow\ndag = 'simple'\n{code}\n"
        for name, (code, _) in BAD_IMPORTS.items()
    }
    config = "airflow: {config: {core.dagbag_import_timeout: 2, dag_processor.dag_file_processor_timeout: 5}}"
    scenarios = {"sound": {"dag": "simple"}, "unsound": {"dag": "lost"}}
    return write_project(tmp_path_factory.mktemp("project"), scenarios, config, files)


@pytest.fixture(scope="module")
def refusal(bad_imports):
    return chaos("run", "-k", "unsound", cwd=bad_imports)


@pytest.mark.parametrize("name", BAD_IMPORTS)
def test_a_dag_file_that_exits_hangs_or_floods_at_import(refusal, name):
    assert refusal.code == 2, refusal.text
    message = refusal.text.partition(f"import error in bad_{name}.py")[2].partition("There is an import error")[0]
    assert BAD_IMPORTS[name][1] in message, refusal.text


def test_such_files_do_not_keep_other_dags_from_being_tested(bad_imports):
    finished = chaos("run", "scenarios/000.yaml", cwd=bad_imports)
    assert finished.code == 0, finished.text


def test_the_usual_ports_may_be_taken(tmp_path):
    with ExitStack() as stack:
        servers = []
        for port in (5432, 6379, 8080, 8474, 8793, 8794):
            with suppress(OSError):  # taken already, which serves as well
                servers.append(stack.enter_context(socket.create_server(("127.0.0.1", port))))
        scenario = {"dag": "simple", "faults": [fault("drop", "before_commit")]}
        finished = chaos("run", cwd=write_project(tmp_path, {"drop": scenario}))
        assert finished.code == 0, finished.text
        assert select.select(servers, [], [], 0)[0] == []


@pytest.mark.parametrize("proxy", ["toxiproxy", "built-in"])
def test_a_port_that_is_taken_while_a_fault_has_closed_it(tmp_path, proxy):
    scenario = {"dag": "squats", "faults": [fault("drop", "start")]}
    write_project(tmp_path, {"squats": scenario}, f"proxy: {proxy}\n", {"dags/mishaps.py": DAGS})
    finished = chaos("run", cwd=tmp_path, out=tmp_path / "out")
    assert "was taken by another program" in reasons(finished, "squats")


SERVERS = {
    "The warehouse died by itself": lambda it: it.name() == "postgres" and "/lane-" in it.cwd(),
    "Postgres died by itself": lambda it: it.name() == "postgres" and "/metadata" in it.cwd(),
    "Toxiproxy died by itself": lambda it: it.name().startswith("toxiproxy"),
}


@pytest.mark.parametrize("words", SERVERS)
def test_a_server_that_dies(tmp_path, words):
    harness = Watched("run", cwd=write_project(tmp_path / "project", {"slowed": SLOWED}), out=tmp_path / "out")
    eventually(lambda: harness.survivors(lambda it: it.status() == psutil.STATUS_STOPPED))
    for server in harness.survivors(lambda it: it.ppid() == harness.process.pid and SERVERS[words](it)):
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

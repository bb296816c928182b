"""docker-compose.yaml with plain `docker compose`, and as the installed package carries it."""

import json
import os
import secrets
import subprocess
import urllib.request
import zipfile

import psycopg
import pytest
from compose.engine import docker
from support.command import REPO
from support.watching import eventually
from uv import find_uv_bin

pytestmark = pytest.mark.docker

ANY_FREE_PORTS = dict.fromkeys(("AIRFLOW_PORT", "TOXIPROXY_PORT", "WAREHOUSE_PORT"), "0")


@pytest.fixture
def compose():
    name = f"by-hand-{secrets.token_hex(4)}"

    def command(*arguments):
        return docker("compose", "--project-name", name, *arguments, cwd=REPO, env=os.environ | ANY_FREE_PORTS)

    yield command
    command("down", "--volumes", "--timeout=0")


def test_a_dag_loads_the_warehouse_through_toxiproxy(compose):
    compose("up", "--detach", "--wait")
    api, warehouse = compose("port", "api-server", "8080").strip(), compose("port", "toxiproxy", "5432").strip()
    assert {api.partition(":")[0], warehouse.partition(":")[0]} == {"127.0.0.1"}

    def call(method, path, body=None):
        headers = {"Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        with urllib.request.urlopen(urllib.request.Request(api_url + path, data, headers, method=method)) as reply:
            return json.load(reply)

    api_url = f"http://{api}/api/v2/dags"
    eventually(lambda: "nightly_orders" in [dag["dag_id"] for dag in call("GET", "?limit=100")["dags"]])
    call("PATCH", "/nightly_orders", {"is_paused": False})  # which starts the latest scheduled run
    eventually(lambda: call("GET", "/nightly_orders/dagRuns?state=success")["dag_runs"])
    with psycopg.connect(f"postgresql://postgres:postgres@{warehouse}/warehouse") as connection:
        assert connection.execute("SELECT count(*) FROM orders").fetchone() == (100,)


def test_the_wheel_carries_the_file(tmp_path):
    subprocess.run([find_uv_bin(), "build", "--quiet", "--wheel", "--out-dir", tmp_path, REPO], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        carried = wheel.read("airflow_chaos/stack/compose/docker-compose.yaml")
    assert carried == (REPO / "docker-compose.yaml").read_bytes()

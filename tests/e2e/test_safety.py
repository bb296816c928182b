"""A careless project must not reach a server that the stack does not provide, nor pass for untested."""

import socket

import pytest
from support.command import chaos, write_files

from airflow_chaos.stack.cache import cache_folder

DAGS = """
    import contextlib
    import os
    from pathlib import Path

    import psycopg2
    import requests
    from airflow.providers.postgres.hooks.postgres import PostgresHook
    from airflow.sdk import DAG, task

    ADDRESS = "127.0.0.1:PORT"

    def hard_coded():
        psycopg2.connect(f"postgresql://etl@{ADDRESS}/shop")

    def swallowed():
        with contextlib.suppress(OSError):
            requests.post(f"http://{ADDRESS}/orders")

    def inherited():
        PostgresHook("production").run("SELECT 1")

    def scrubbed():
        assert not {"AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "AIRFLOW_CONN_PRODUCTION"} & set(os.environ)
        assert not (Path.home() / ".pgpass").exists()

    def safe():
        PostgresHook("warehouse").run("DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT 1")

    for work in (hard_coded, swallowed, inherited, scrubbed, safe):
        with DAG(work.__name__):
            task(work)()

    with DAG("subprocess"):
        task.bash(lambda: f"psql postgresql://etl@{ADDRESS}/shop -c 'SELECT 1'", task_id="psql")()
"""
READS_WHILE_PARSED = """
    from airflow import DAG
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    PostgresHook("warehouse").get_records("SELECT 1")
"""


@pytest.fixture(scope="module")
def decoy():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@pytest.fixture(scope="module")
def explored(decoy, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("careless"), decoy.getsockname()[1]
    files = {
        "project/dags/careless.py": DAGS.replace("PORT", str(port)),
        "project/dags/eager.py": READS_WHILE_PARSED,
        "home/.pgpass": "*:*:*:*:secret",
    }
    env = {
        "AIRFLOW_CONN_PRODUCTION": f"postgresql://etl@127.0.0.1:{port}/shop",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "PGPASSWORD": "secret",
        "HOME": str(folder / "home"),
        "AIRFLOW_CHAOS_CACHE": str(cache_folder()),  # which would otherwise move with the home folder
    }
    return chaos("explore", "--all", cwd=write_files(folder, files) / "project", out=folder / "out", env=env)


def test_nothing_reaches_the_server(explored, decoy):
    with pytest.raises(BlockingIOError):
        decoy.accept()


@pytest.mark.parametrize("dag", ["hard_coded", "swallowed", "subprocess"])
def test_a_refusal_is_reported_by_address(explored, decoy, dag):
    scenario = explored.scenarios[dag]
    assert scenario["verdict"] == "inconclusive"
    assert f"refused a connection to `127.0.0.1:{decoy.getsockname()[1]}`" in " ".join(scenario["reasons"])


def test_no_credential_is_inherited(explored):
    assert "isn't defined" in explored.scenarios["inherited"]["reasons"][0]
    assert explored.scenarios["scrubbed"]["verdict"] == "skipped", explored.text


def test_reading_while_parsed_is_explained(explored):
    assert "Move the query into a task" in explored.scenarios["eager.py"]["reasons"][0]


def test_broken_dags_hide_no_others_and_are_no_pass(explored):
    assert {each["verdict"] for each in explored.scenarios.values() if each["dag"] == "safe"} == {"pass"}
    assert explored.code == 3

"""The activities of the Chaos Toolkit experiment. They run in its environment."""

import os
import time

import psycopg
import requests


def _call(method, path, body=None):
    headers = {"Authorization": f"Bearer {os.environ['PEER_TOKEN']}"}
    reply = requests.request(method, f"{os.environ['PEER_API']}/api/v2{path}", json=body, headers=headers, timeout=60)
    reply.raise_for_status()
    return reply.json()


def trigger(dag, run):
    _call("POST", f"/dags/{dag}/dagRuns", {"dag_run_id": run, "logical_date": None})


def wait_for(path, state):
    deadline = time.monotonic() + 600
    while _call("GET", path)["state"] != state:
        if time.monotonic() > deadline:
            raise TimeoutError(path)
        time.sleep(0.1)


def count_rows():
    with psycopg.connect(os.environ["PEER_WAREHOUSE"]) as connection:
        return connection.execute("SELECT count(*) FROM orders").fetchone()[0]

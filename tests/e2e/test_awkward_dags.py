"""Sound DAGs whose shape could trip the runner up."""

import pytest
from support.command import chaos
from support.loads import fault, write_project

pytestmark = pytest.mark.slow

DAGS = """
import os, time
from datetime import datetime
from pathlib import Path
import psycopg
from airflow.sdk import DAG, task

def write(number):
    with psycopg.connect(os.environ["DSN"]) as connection:
        connection.execute(f"DELETE FROM audit WHERE n = {number}; INSERT INTO audit VALUES ({number})")

def refused():
    try:
        psycopg.connect(os.environ["DSN"]).close()
    except psycopg.OperationalError:
        return True
    return False

def await_file(name):
    while not Path(name).exists():
        time.sleep(0.05)

with DAG("siblings", start_date=datetime(2026, 1, 1), default_args={"retries": 1}):
    @task
    def load():
        Path("started").touch()
        await_file("looked")
        write(1)

    @task
    def sibling():
        await_file("started")
        refused(), refused()
        Path("looked").touch()

    load(), sibling()

with DAG("sensor", start_date=datetime(2026, 1, 1)):
    @task.sensor(task_id="load", mode="reschedule", poke_interval=60)
    def is_up():
        return not refused()

    is_up() >> task(write)(1)

with DAG("watermark", start_date=datetime(2026, 1, 1), schedule="@daily"):
    @task(retries=1)
    def load(ti=None):
        earlier = ti.xcom_pull(task_ids="load", key="mark", include_prior_dates=True)
        write(2 if earlier else 1)
        ti.xcom_push("mark", 1)

    load()
"""
SCENARIOS = {
    "siblings": {"dag": "siblings", "faults": [fault("drop", "start")], "expect": {"tasks": {"load": {"tries": 2}}}},
    "sensor": {"dag": "sensor", "faults": [fault("drop", "start", "45m")]},
    **{f"watermark {n}": {"dag": "watermark", "faults": [fault("drop", "after_commit")]} for n in range(3)},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("awkward"), SCENARIOS, files={"dags/awkward.py": DAGS})
    return chaos("run", cwd=folder, out=folder / "out")


def test_a_sibling_does_not_spend_a_fault_that_is_aimed_at_another_task(run):
    assert run.scenarios["siblings"]["verdict"] == "pass", run.text


def test_a_sensor_may_poke_all_through_a_long_outage(run):
    sensor = run.scenarios["sensor"]
    assert (sensor["verdict"], sensor["scenario_s"] >= 45 * 60) == ("pass", True), run.text


def test_a_task_that_reads_earlier_runs_sees_no_other_scenarios(run):
    assert "Runs of watermark take turns, because a task reads an earlier run" in run.text
    assert [run.scenarios[f"watermark {n}"]["verdict"] for n in range(3)] == ["pass"] * 3, run.text

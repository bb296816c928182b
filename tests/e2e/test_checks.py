"""Checks that fail on real Airflow, and the clock."""

import pytest
from support.command import chaos, codes
from support.loads import fault, write_project

DAGS = """
import os, time
from datetime import datetime, timedelta
import psycopg
from airflow.sdk import DAG, task

def sql(text, *values):
    with psycopg.connect(os.environ["DSN"], autocommit=True) as connection:
        connection.execute(text, values or None)

def replace():
    sql("DELETE FROM rows; INSERT INTO rows VALUES (1)")

def create():
    sql("CREATE TABLE made AS SELECT 1 AS n")

def swallow():
    try:
        replace()
    except psycopg.OperationalError:
        pass

def hang_on_retry(ti=None):
    if ti.try_number > 1:
        time.sleep(3600)
    replace()

def append():
    sql("INSERT INTO rows VALUES (1)")

def dated(ts=None, dag_run=None, data_interval_start=None, data_interval_end=None):
    seen = (ts, dag_run.logical_date.isoformat(), data_interval_start.isoformat(), data_interval_end.isoformat())
    assert seen == ("2026-03-02T00:00:00+00:00",) * 3 + ("2026-03-03T00:00:00+00:00",), seen
    replace()

def dag(name, load, options={}, **task_options):
    with DAG(name, start_date=datetime(2026, 1, 1), **options):
        task(load, task_id="load", **{"retries": 2, "retry_delay": timedelta(minutes=5), **task_options})()

for load in (create, swallow, hang_on_retry):
    dag(load.__name__, load)
dag("hasty", replace)
dag("tardy", replace)
dag("quick", append, retry_delay=timedelta(seconds=4))
dag("timed_out", replace, {"dagrun_timeout": timedelta(minutes=7)})
dag("dated", dated, {"schedule": "@daily", "catchup": True, "max_active_runs": 1})

with DAG("sensor", start_date=datetime(2026, 1, 1)):
    @task.sensor(task_id="load", mode="reschedule", poke_interval=120, timeout=300, silent_fail=True, retries=2)
    def ready():
        replace()
        return True
    ready()
"""

# Makes Airflow itself miscalculate the waits of two DAGs.
WRONG_AIRFLOW = """
from datetime import timedelta
from airflow.models.taskinstance import TaskInstance

name = "_compute_retry_deadline" if hasattr(TaskInstance, "_compute_retry_deadline") else "next_retry_datetime"
right = getattr(TaskInstance, name)

def wrong(self, **arguments):
    return right(self, **arguments) + timedelta(seconds={"hasty": -60, "tardy": 60}.get(self.dag_id, 0))

setattr(TaskInstance, name, wrong)
"""

DROP = [fault("drop", "connect")]
QUICK = {"dag": "quick", "faults": [fault("drop", "after_commit", "6s")]}
SCENARIOS = {
    "hasty": {"dag": "hasty", "faults": DROP},
    "tardy": {"dag": "tardy", "faults": DROP},
    "poisoned": {"dag": "create", "faults": [fault("drop", "after_commit")], "expect": {"run": "any"}},
    "swallowed": {"dag": "swallow", "faults": DROP},
    "stuck": {"dag": "hang_on_retry", "faults": DROP},
    "never landed": {"dag": "simple", "faults": [fault("drop", "mid_copy")]},
    "never touched": {"dag": "simple", "faults": [fault("drop", "end", "1m")]},
    "wrong tries": {"dag": "simple", "faults": DROP, "expect": {"tasks": {"load": {"tries": 1}}}},
    "wrong rows": {"dag": "simple", "faults": DROP, "expect": {"tables": {"rows": {"rows": 49}}}},
    "defect is gone": {"dag": "simple", "faults": DROP, "known_failure": "duplicate-rows"},
    "timed out": {"dag": "timed_out", "faults": [fault("drop", "start", "1h")], "expect": {"run": "failed"}},
    "dated": {"dag": "dated", "logical_date": "2026-03-02", "faults": DROP},
    "sensor recovers": {"dag": "sensor", "faults": [fault("drop", "start", "3m")]},
    "sensor times out": {"dag": "sensor", "faults": [fault("drop", "start", "1h")], "expect": {"run": "failed"}},
    "quick": QUICK,
}
FILES = {"dags/checks.py": DAGS, "plugins/wrong_airflow.py": WRONG_AIRFLOW}
CONFIG = "stuck_after: 5s\nairflow: {config: {scheduler.create_cron_data_intervals: true}}\n"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("checks"), SCENARIOS, CONFIG, FILES)


@pytest.fixture(scope="module")
def run(project):
    return chaos("run", "--jobs", 4, cwd=project, out=project / "out")


@pytest.mark.parametrize(
    ("name", "verdict", "found"),
    [
        ("hasty", "fail", ["retry-wait"]),
        ("tardy", "fail", ["retry-wait"]),
        ("poisoned", "fail", ["poisoned-retry"]),
        ("swallowed", "fail", ["missing-rows"]),
        ("stuck", "fail", ["stuck"]),
        ("never landed", "inconclusive", []),
        ("never touched", "inconclusive", []),
        ("wrong tries", "fail", ["expectation"]),
        ("wrong rows", "fail", ["expectation"]),
        ("defect is gone", "fail", []),
        ("timed out", "pass", []),
        ("dated", "pass", []),
        ("sensor recovers", "pass", []),
        ("sensor times out", "pass", []),
    ],
)
def test_verdict(run, name, verdict, found):
    scenario = run.scenarios[name]
    assert (scenario["verdict"], codes(scenario)) == (verdict, found), scenario


def test_the_reported_wait_is_the_one_airflow_computed(run):
    assert [run.scenarios[name]["tasks"]["load"]["waits_s"] for name in ("hasty", "tardy")] == [[240], [360]]


def test_skipped_time_counts_towards_dagrun_timeout(run):
    scenario = run.scenarios["timed out"]
    assert (scenario["tasks"]["load"]["state"], scenario["tasks"]["load"]["tries"]) == ("skipped", 2)
    assert 420 <= scenario["scenario_s"] < 600


def test_skipped_time_counts_towards_a_sensors_timeout(run):
    pokes = {
        name: run.scenarios[name]["tasks"]["load"]["states"].count("running") for name in SCENARIOS if "sensor" in name
    }
    assert pokes == {"sensor recovers": 3, "sensor times out": 4}


def test_skipped_and_real_time_agree(project, run):
    real = chaos("run", "-k", "quick", "--real-time", cwd=project, out=project / "real")

    def essence(finished):
        scenario = finished.scenarios["quick"]
        return scenario["verdict"], scenario["tasks"], [finding["table"] for finding in scenario["findings"]]

    assert essence(real) == essence(run)
    assert real.scenarios["quick"]["tasks"]["load"]["waits_s"] == [4, 4]
    assert real.scenarios["quick"]["findings"][0]["table"]["rows"] == 2
    skips = [sum(event["type"] == "skipped" for event in it.history("quick")) for it in (real, run)]
    assert skips[0] == 0 < skips[1]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.1.8", "3.3.2"])
def test_a_wrong_deadline_is_found_where_airflow_stores_none(tmp_path, version):
    names = ("hasty", "tardy")
    with_psycopg_3 = {"requirements.txt": "psycopg[binary]", **FILES}  # the DAGs use it, and older Airflow does not
    write_project(tmp_path, {name: SCENARIOS[name] for name in names}, files=with_psycopg_3)
    old = chaos("run", "--airflow", version, cwd=tmp_path, out=tmp_path / "out")
    assert {name: codes(it) for name, it in old.scenarios.items()} == {name: ["retry-wait"] for name in names}

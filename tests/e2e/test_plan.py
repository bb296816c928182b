"""What `plan` predicts, held against what real Airflow then does."""

import json

import pytest
from support.command import chaos, write_files

DAGS = """
from datetime import datetime, timedelta
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task

def load():
    PostgresHook("warehouse").run("SELECT 1")

with DAG("fixed", start_date=datetime(2026, 1, 1), default_args={"retries": 2}):
    task(load)()

with DAG("backoff", start_date=datetime(2026, 1, 1)):
    task(load, retries=2, retry_delay=timedelta(hours=1), retry_exponential_backoff=True)()
"""


def outage(dag, seconds):
    return f"dag: {dag}\nfaults: [{{drop: warehouse, at: {{task: load}}, for: {seconds}}}]\nexpect: {{run: any}}"


def plan(project, *arguments):
    finished = chaos("plan", *arguments, cwd=project, out=project / "reports/plan")
    assert finished.code == 0, finished.text
    return finished.text, json.loads((finished.out / "plan.json").read_text())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("project"), {"dags/loads.py": DAGS})


@pytest.fixture(scope="module")
def budgets(project):
    """Asked for before any scenario exists."""
    return plan(project, "--try-takes", "3m")


def test_every_task_has_a_budget(budgets):
    lines = [" ".join(line.split()) for line in budgets[0].splitlines()]
    assert "load 2 (default_args) 5m (Airflow's default) 5m, 5m 10m 19m" in lines
    assert "load 2 (task) 1h (task), backoff x2 1h..1h59m59s, 2h..3h59m59s 3h 6h8m58s" in lines


def test_the_predictions_come_true(project, budgets, tmp_path):
    fixed, backoff = (budgets[1]["dags"][dag]["load"] for dag in ("fixed", "backoff"))
    outages = {
        "shorter": ("fixed", fixed["survives_s"] - 15),
        "longer": ("fixed", fixed["survives_s"] + 30),
        "shorter_with_backoff": ("backoff", backoff["survives_s"] - 15),
        "longer_with_backoff": ("backoff", backoff["failed_after_s"]),
        "near": ("fixed", fixed["survives_s"] + 1),
    }
    write_files(project, {f"scenarios/{name}.yaml": outage(*length) for name, length in outages.items()})
    text, planned = plan(project, "scenarios")
    predicted = {scenario["name"]: scenario for scenario in planned["scenarios"]}
    assert predicted["near"]["unstable"]
    assert not predicted["shorter"]["unstable"]
    assert "Unstable: the outage ends 1s after try 3 of `load` starts" in text

    (project / "scenarios/near.yaml").unlink()
    real = chaos("run", cwd=project, out=tmp_path).scenarios
    assert len(real) == 4
    for name, scenario in real.items():
        load = scenario["tasks"]["load"]
        assert (scenario["verdict"], load["state"]) == ("pass", "success" if "shorter" in name else "failed")
        assert predicted[name]["tasks"]["load"] == {key: load[key] for key in ("state", "tries", "waits_s")}


def test_a_mistake_is_refused(tmp_path):
    project = write_files(tmp_path, {"dags/loads.py": DAGS, "scenarios/a.yaml": outage("fixd", 60)})
    for arguments, words in ((["--try-takes", "soon"], "'soon' is not a duration"), ([], "Did you mean 'fixed'?")):
        finished = chaos("plan", *arguments, cwd=project)
        assert (finished.code, words in finished.text) == (2, True), finished.text

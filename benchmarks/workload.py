"""The job that both tools are timed on, and ways to time a command."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

REPO = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "airflow_chaos"]
SCHEMA = "CREATE TABLE orders (order_id int PRIMARY KEY, amount int)"
DAGS = """
from datetime import datetime, timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task


@task
def extract():
    return list(range(100))


@task
def transform(numbers):
    return [[number, number * 7] for number in numbers]


def load(rows):
    values = ", ".join(f"({order_id}, {amount})" for order_id, amount in rows)
    PostgresHook("warehouse").run(f"INSERT INTO orders VALUES {values} ON CONFLICT DO NOTHING")


for dag_id, delay in (("unedited", timedelta(minutes=5)), ("edited", timedelta(seconds=1))):
    with DAG(dag_id, start_date=datetime(2026, 1, 1)):
        task(load, retries=2, retry_delay=delay)(transform(extract()))
"""
WIDE_DAG = """
from datetime import datetime

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task


def load(number):
    PostgresHook("warehouse").run(f"INSERT INTO orders VALUES ({{number}}, 1) ON CONFLICT DO NOTHING")


with DAG("{dag}", start_date=datetime(2026, 1, 1)):
    for number in range({tasks}):
        task(load, task_id="load" if number == 0 else f"load_{{number}}", retries=2)(number)
"""
FROM_PYTHON = """
import json, sys
from pathlib import Path

from airflow_chaos import Chaos

scenario = json.loads(Path("scenarios/drop-0.yaml").read_text())
with Chaos.open() as chaos:
    for _ in range(int(sys.argv[1])):
        assert chaos.run(**scenario).verdict == "pass"
"""


def write_project(folder: Path) -> Path:
    (folder / "dags").mkdir(parents=True)
    (folder / "dags/orders.py").write_text(DAGS)
    (folder / "schema.sql").write_text(SCHEMA)
    (folder / "chaos.yaml").write_text("proxy: toxiproxy\nwarehouse: {setup: schema.sql}\n")
    return folder


def add_wide_dag(project: Path, tasks: int) -> str:
    dag = f"wide_{tasks}"
    (project / f"dags/{dag}.py").write_text(WIDE_DAG.format(dag=dag, tasks=tasks))
    return dag


def add_other_files(project: Path, count: int) -> None:
    for number in range(count):
        (project / f"dags/other_{number}.py").write_text(WIDE_DAG.format(dag=f"other_{number}", tasks=10))


def write_scenarios(folder: Path, count: int, dag: str = "unedited", rows: int = 100) -> Path:
    """Drop the warehouse, let `load` retry, count the rows."""
    folder.mkdir(parents=True)
    scenario = {
        "dag": dag,
        "faults": [{"drop": "warehouse", "at": {"task": "load"}, "for": "1m"}],
        "expect": {"tasks": {"load": {"tries": 2}}, "tables": {"orders": {"rows": rows}}},
    }
    for number in range(count):
        (folder / f"drop-{number}.yaml").write_text(json.dumps(scenario))
    return folder


@dataclass(frozen=True)
class Cost:
    seconds: float
    own_cpu: float  # of the command's own process
    machine_cpu: float
    peak_mb: float


def _busy() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def measure(command: list, cwd: Path, expect: int = 0, **options) -> Cost:
    busy, began, own, peak = _busy(), time.perf_counter(), 0.0, 0
    log = cwd.parent / "command.log"
    with log.open("w") as output:
        child = psutil.Popen(list(map(str, command)), cwd=cwd, stdout=output, stderr=subprocess.STDOUT, **options)
    while child.status() != psutil.STATUS_ZOMBIE:
        peak = max(peak, child.memory_info().rss)
        time.sleep(min(0.02, 0.001 + (time.perf_counter() - began) / 100))
    seconds, own = time.perf_counter() - began, sum(child.cpu_times()[:2])
    if child.wait() != expect:
        sys.exit(f"{command} ended with {child.returncode}:\n{log.read_text()}")
    return Cost(seconds, own, _busy() - busy, peak / 2**20)


def chaos(project: Path, *arguments, expect: int = 0) -> Cost:
    return measure([*COMMAND, *arguments], project, expect)

"""Asks a real Airflow for the wait before a retry, in many seeded cases and one subprocess."""

import json
import os
import random
import subprocess
from datetime import UTC, datetime, timedelta

from airflow_chaos.dagspec import DagSpec, TaskSpec

_GLOBAL_CAP = 40_000  # not the default, to show that the setting is honoured

# Airflow's own methods run on a stand-in for the task instance, so that no database is needed.
_SCRIPT = """
import json, sys
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import airflow
from airflow.models.taskinstance import TaskInstance

class Instance(SimpleNamespace):
    def __getattr__(self, name):
        return getattr(TaskInstance, name).__get__(self)

version = tuple(map(int, airflow.__version__.split(".")[:2]))
ended = datetime(2026, 1, 1, tzinfo=timezone.utc)
answers = []
for case in json.load(sys.stdin):
    backoff, cap = case["backoff"], case["max_retry_delay"]
    if version < (3, 2):
        backoff = 2 if backoff else 0  # a flag, which means doubling
    task = SimpleNamespace(
        retry_delay=timedelta(seconds=case["retry_delay"]),
        retry_exponential_backoff=backoff,
        max_retry_delay=None if cap is None else timedelta(seconds=cap),
    )
    date = case["date"] and datetime.fromisoformat(case["date"]).astimezone(timezone.utc)
    instance = Instance(
        task=task, dag_id=case["dag"], task_id=case["task"], try_number=case["failed_try"], end_date=ended,
        logical_date=date, execution_date=date, state=None, retry_delay_override=None,
    )
    answers.append([backoff, (instance.next_retry_datetime() - ended).total_seconds()])
print(json.dumps(answers))
"""


def airflow_waits(python, airflow_home, cases=2000, seed=1):
    """Pairs of the arguments to `wait_after` and the wait that this Airflow computes."""
    chance = random.Random(seed)
    asked = [_case(chance) for _ in range(cases)]
    environment = {
        "PATH": os.defpath,
        "HOME": str(airflow_home),
        "AIRFLOW_HOME": str(airflow_home),
        "AIRFLOW__CORE__MAX_TASK_RETRY_DELAY": str(_GLOBAL_CAP),
    }
    done = subprocess.run(
        [python, "-c", _SCRIPT], input=json.dumps(asked), env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    pairs = []
    for case, (backoff, wait) in zip(asked, json.loads(done.stdout.splitlines()[-1]), strict=True):
        task = TaskSpec(retry_delay=case["retry_delay"], backoff=backoff, max_retry_delay=case["max_retry_delay"])
        dag = DagSpec(id=case["dag"], tasks={case["task"]: task}, max_task_retry_delay=_GLOBAL_CAP)
        date = case["date"] and datetime.fromisoformat(case["date"])
        pairs.append(((dag, case["task"], case["failed_try"], date), wait))
    return pairs


def _case(chance):
    date = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(
        hours=chance.randrange(10_000), microseconds=chance.choice([0, 1, chance.randrange(10**6)])
    )
    return {
        "dag": chance.choice(["etl", "nightly_orders", "équipe.v2"]),
        "task": chance.choice(["load", "group.load", "load__1"]),
        "failed_try": chance.choice([1, 1, 2, 3, 4, chance.randint(5, 60)]),
        "date": chance.choice([date.isoformat()] * 9 + [None]),
        "retry_delay": chance.choice([0, 0.2, 1, 2.5, 30, 300, 100_000, round(chance.uniform(0, 900), 3)]),
        "backoff": chance.choice([0, 1, 2, 2, 2, 0.5, 1.5, 3.0]),
        "max_retry_delay": chance.choice([None, None, 0, 45.5, 600, 200_000]),
    }

import pytest
from support.airflow_waits import airflow_waits

from airflow_chaos.checks.retry_model import wait_after
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.environment import airflow_python


def test_the_model_gives_the_waits_that_airflow_computes(tmp_path):
    python = airflow_python(Project(root=tmp_path, dags=tmp_path), print)
    pairs = airflow_waits(python, tmp_path)
    assert len({wait for _, wait in pairs}) > 100
    for arguments, wait in pairs:
        assert wait_after(*arguments) == pytest.approx(wait, abs=1e-6), arguments

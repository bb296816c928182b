import pytest
from support.airflow_waits import airflow_waits

from airflow_chaos.checks.retry_model import wait_after, wait_range
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.environment import airflow_python

OLDER = [pytest.param({"version": it}, id=it, marks=pytest.mark.slow) for it in ("2.11", "3.0", "3.1", "3.2", "3.3")]


@pytest.mark.parametrize("airflow", [pytest.param({}, id="default"), *OLDER])
def test_the_model_gives_the_waits_that_airflow_computes(tmp_path, airflow):
    python = airflow_python(Project(root=tmp_path, dags=tmp_path, airflow=airflow), print)
    pairs = airflow_waits(python, tmp_path)
    assert len({wait for _, wait in pairs}) > 100
    for (*case, date), wait in pairs:
        assert wait_after(*case, date) == pytest.approx(wait, abs=1e-6), (case, date)
        assert wait_range(*case).low - 1e-6 <= wait <= wait_range(*case).high + 1e-6, case

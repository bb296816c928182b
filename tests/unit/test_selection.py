import pytest

from airflow_chaos.errors import InputError
from airflow_chaos.runner.options import Options
from airflow_chaos.scenario.project import Project
from airflow_chaos.selection import platform_project, select_platform, select_scenarios


@pytest.fixture
def platform(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def select(**given):
        options = Options(**given)
        return {loaded.path.stem for loaded in select_platform(platform_project(options), options)}

    return select


def test_platform_scenarios_that_airflow_2_cannot_run_are_not_an_empty_pass(platform):
    assert platform(airflow="3.1", keyword="success_reply_lost") == {"success_reply_lost"}
    with pytest.raises(InputError, match="need Airflow 3"):
        platform(airflow="2.11", keyword="success_reply_lost")


def test_a_shard_is_the_same_on_every_version(platform):
    for shard in (1, 2), (2, 2):
        assert set() < platform(airflow="2.11", shard=shard) <= platform(airflow="3.1", shard=shard)


def test_a_folder_with_no_scenario_is_named(tmp_path):
    (tmp_path / "scenarios").mkdir()
    with pytest.raises(InputError, match=r"no \.yaml or \.yml scenario in .*scenarios"):
        select_scenarios(None, Project(root=tmp_path, dags=tmp_path), Options())

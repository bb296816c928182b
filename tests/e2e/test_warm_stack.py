"""`up` and `down`, and the mistakes that only Airflow's parser can show."""

import pytest
from support.command import chaos, codes, write_files
from support.loads import DAGS, fault, write_project

LOST_REPLY = {"dag": "simple", "faults": [fault("drop", "after_commit")]}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm project")
    write_project(folder, {"lost reply": LOST_REPLY}, files={"dags/broken.py": "import airflow, dag_helpers_missing"})
    up = chaos("up", cwd=folder)
    assert up.code == 0, up.text
    yield folder
    assert "Removed the warm Airflow" in chaos("down", cwd=folder).text


def test_a_warm_stack_notices_edited_dags_and_sql(project, tmp_path):
    def run():
        finished = chaos("run", cwd=project, out=tmp_path)
        assert "Using the warm Airflow" in finished.text
        return finished.code, codes(finished.scenarios["lost reply"])

    assert run() == (1, ["duplicate-rows"])
    write_files(project, {"schema.sql": "CREATE TABLE rows (n int PRIMARY KEY, note text);"})
    assert run() == (1, ["expectation", "poisoned-retry"])
    write_files(project, {"dags/loads.py": DAGS.replace('AS n"', 'AS n ON CONFLICT DO NOTHING"')})
    assert run() == (0, [])


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("dag: simpel", ["mistake.yaml:1", "unknown DAG", "'simple'"]),
        ("dag: simple\nfaults: [{drop: warehouse, at: {task: lod}}]", ["mistake.yaml:2", "unknown task", "'load'"]),
        ("dag: broken", ["import error in broken.py", "dag_helpers_missing"]),
        ("dag: simple\nlogical_date: 2025-01-01", ["mistake.yaml:2", "before the start_date"]),
        ("dag: simple\nfaults: [{dorp: warehouse}]", ["mistake.yaml:2", "'dorp'", "'drop'"]),
    ],
)
def test_a_mistake_is_exit_2_in_plain_words(project, tmp_path, scenario, words):
    write_files(tmp_path, {"mistake.yaml": scenario})
    finished = chaos("run", tmp_path / "mistake.yaml", cwd=project, out=tmp_path / "out")
    assert finished.code == 2, finished.text
    assert [word for word in words if word not in finished.text] == [], finished.text
    assert "Starting Airflow" not in finished.text  # the mistake before it has not cost the warm stack
    assert "Traceback" not in finished.text.partition("import error")[0]

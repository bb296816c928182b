"""What a team meets on its first day: `doctor`, `schema`, completion, the workflow and the pytest plugin."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support.command import REPO, chaos, write_files

import airflow_chaos
from airflow_chaos.doctor import examine
from airflow_chaos.errors import InputError
from airflow_chaos.runner.options import Options
from airflow_chaos.scenario.loading import load_project
from airflow_chaos.workflow import write_workflow


def test_doctor_says_what_would_be_downloaded_and_installs_nothing(tmp_path):
    write_files(tmp_path, {"chaos.yaml": "services: {lake: {kind: s3}}", "dags/a.py": ""})
    finished = chaos("doctor", "--airflow", "3.1", cwd=tmp_path, env={"AIRFLOW_CHAOS_CACHE": str(tmp_path / "cache")})
    assert finished.code == 0
    assert "download Airflow   apache-airflow 3.1.8" in finished.text
    assert "download moto" in finished.text
    assert [path for path in (tmp_path / "cache").iterdir() if path.suffix != ".lock"] == []


def test_doctor_names_every_problem(tmp_path):
    write_files(tmp_path, {"chaos.yaml": "dgas: dags", "dags/a.py": "", "file": ""})
    finished = chaos("doctor", cwd=tmp_path, env={"AIRFLOW_CHAOS_CACHE": str(tmp_path / "file" / "cache")})
    assert finished.code == 3
    assert "Did you mean 'dags'?" in finished.text
    assert "cache cannot be written" in finished.text


def test_doctor_would_download_nothing_for_an_attached_airflow(tmp_path, monkeypatch):
    config = "deployment: attach\nattach: {url: 'http://127.0.0.1:8080', token_env: TOKEN}"
    monkeypatch.chdir(write_files(tmp_path, {"chaos.yaml": config}))
    monkeypatch.setenv("AIRFLOW_CHAOS_CACHE", str(tmp_path / "cache"))
    assert [line for line in examine(Options()) if line.status == "download"] == []


@pytest.mark.parametrize("file", ["scenario", "project"])
def test_the_committed_schema_is_current(file):
    committed = json.loads((REPO / "docs" / "schema" / f"{file}.json").read_text())
    remedy = f"Run: airflow-chaos schema {file} > docs/schema/{file}.json"
    assert json.loads(chaos("schema", file, cwd=REPO).text) == committed, remedy


def test_the_shell_completes_options():
    env = {"_AIRFLOW_CHAOS_COMPLETE": "complete_bash", "COMP_WORDS": "airflow-chaos run --rep", "COMP_CWORD": "2"}
    done = subprocess.run([Path(sys.executable).with_name("airflow-chaos")], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["--repeat"]


def test_the_workflow_goes_to_the_top_of_the_repository_and_overwrites_nothing(tmp_path):
    write_files(tmp_path, {".git/HEAD": "", "data: eng/chaos.yaml": ""})
    path = write_workflow(tmp_path / "data: eng")
    job = YAML(typ="safe").load(path)["jobs"]["chaos"]
    assert path.parent == tmp_path / ".github" / "workflows"
    assert job["defaults"]["run"]["working-directory"] == "data: eng"
    assert job["env"]["AIRFLOW_CHAOS_PROXY"] == "toxiproxy"
    path.write_text("theirs")
    with pytest.raises(InputError, match="already exists"):
        write_workflow(tmp_path)
    assert path.read_text() == "theirs"


def test_every_public_name_can_be_imported():
    assert all(getattr(airflow_chaos, name) for name in airflow_chaos.__all__)
    assert not hasattr(airflow_chaos, "Session")


@pytest.mark.parametrize(("line", "error"), [("sys.nope", "AttributeError"), ("sys.exit(0)", "SystemExit")])
def test_a_broken_extension_is_named_with_its_line(tmp_path, line, error):
    write_files(tmp_path, {"chaos.yaml": "extensions: own.py", "dags/a.py": "", "own.py": f"import sys\n{line}"})
    with pytest.raises(InputError, match=rf"own\.py:2: {error}"):
        load_project(None, tmp_path)


def run_pytest(folder, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *arguments], cwd=folder, capture_output=True, text=True
    )


def test_with_no_scenarios_the_plugin_collects_nothing_and_loads_no_library(tmp_path):
    test = """
        import sys

        def test_light():
            assert "airflow_chaos.pytest_plugin" in sys.modules
            assert not {"pydantic", "typer", "psycopg", "uvloop", "ruamel"} & set(sys.modules)
        """
    strangers = {"config/job.yaml": "dag: a", "tests/data/chaos.yaml": "", "tests/data/scenarios/a.yaml": "dag: a"}
    done = run_pytest(write_files(tmp_path, {"chaos.yaml": "", "tests/test_light.py": test, **strangers}))
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout
    assert not (tmp_path / "reports").exists()


def test_k_selects_by_tag_and_a_bad_file_is_a_collection_error(tmp_path):
    scenarios = {
        "scenarios/a.yaml": "dag: a\ntags: nightly",
        "scenarios/b.yaml": "dag: b",
        "scenarios/c.yaml": "dga: c",
    }
    done = run_pytest(write_files(tmp_path, {"chaos.yaml": "", "dags/a.py": "", **scenarios}), "--co", "-k", "nightly")
    assert [line for line in done.stdout.splitlines() if "::" in line] == ["scenarios/a.yaml::a"]
    assert (done.returncode, "c.yaml:1: dga: unknown key" in done.stdout) == (2, True), done.stdout

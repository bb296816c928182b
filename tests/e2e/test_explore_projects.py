"""`init` and `explore` on the projects of the corpus that need a stack of their own."""

import pytest
from corpus.reading import initialized, outcome, twins
from support.command import chaos


@pytest.mark.slow
def test_the_hook_on_psycopg_2(tmp_path):
    project = initialized("pairs", tmp_path)
    done = chaos("explore", *twins(["copied"]), "--airflow", "2.11", cwd=project, out=tmp_path / "out")
    assert outcome(done, "copied_unsafe") == ({"fail"}, {"duplicate-rows"}), done.text
    assert outcome(done, "copied_repaired") == (set(), set()), done.text


@pytest.mark.slow
def test_dbt(tmp_path):
    done = chaos("explore", "--all", "-k", "after_commit", cwd=initialized("dbt", tmp_path), out=tmp_path / "out")
    assert outcome(done, "dbt_unsafe") == ({"fail"}, {"duplicate-rows"}), done.text
    assert outcome(done, "dbt_repaired") == (set(), set()), done.text


@pytest.mark.slow
def test_tasks_that_wait(tmp_path):
    done = chaos("explore", "deferred", "waiting_parent", cwd=initialized("astro", tmp_path), out=tmp_path / "out")
    assert outcome(done, "waiting_parent") == (set(), set()), done.text
    assert outcome(done, "deferred") == ({"fail"}, {"duplicate-rows"}), done.text


@pytest.mark.slow
def test_failure_handlers_and_files_in_airflows_home_raise_no_alarm(tmp_path):
    dags = ("alerts", "pages", "fail_fast", "home_file")
    done = chaos("explore", *dags, cwd=initialized("astro", tmp_path), out=tmp_path / "out")
    assert (done.code, set(done.results["cuts"])) == (0, set(dags)), done.text


@pytest.mark.slow
def test_an_astro_project_is_explored_unedited(tmp_path):
    project = initialized("astro", tmp_path)
    before = {path: path.stat().st_mtime_ns for path in project.rglob("*")}
    safe, unsafe = ("cron", "branches"), ("tmp_file", "parent")
    done = chaos("explore", *safe, *unsafe, cwd=project, out=tmp_path / "out")
    for dag in safe:
        assert outcome(done, dag) == (set(), set()), done.text
    for dag in unsafe:
        assert outcome(done, dag) == ({"fail"}, {"duplicate-rows"}), done.text
    assert "parent: drop warehouse at after_commit of child/append" in done.scenarios
    assert {path: path.stat().st_mtime_ns for path in project.rglob("*")} == before

"""`compare` on two projects that differ in known ways, both on the default Airflow."""

import json
from xml.etree import ElementTree

import pytest
from support.command import chaos, write_files

DAG = """
from datetime import datetime, timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task

with DAG("{dag}", schedule={schedule}, start_date=datetime(2026, 1, 1)):

    @task(retries=1, retry_delay=timedelta(minutes={minutes}))
    def load(ds=None):
        PostgresHook("warehouse").run(f"{sql}")

    load()
"""
INSERT = "INSERT INTO orders (day, cents) VALUES ('{ds}', %d)"
REPLACE = "DELETE FROM orders; " + INSERT
CUT = "dag: {}\nfaults:\n  - drop: warehouse\n    at: {{task: load, point: after_commit}}\n"


def dag(name, sql, minutes=5, schedule="'@daily'"):
    return DAG.format(dag=name, sql=sql, minutes=minutes, schedule=schedule)


def project(folder, **dags):
    schema = "CREATE TABLE orders (id serial, day date, cents int, loaded_at timestamptz DEFAULT now());"
    files = {"chaos.yaml": "warehouse: {setup: schema.sql}", "schema.sql": schema}
    return write_files(folder, files | {f"dags/{name}.py": text for name, text in dags.items()})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    spanning = (
        "__import__('airflow.timetables.interval').timetables.interval.CronDataIntervalTimetable('@daily', 'UTC')"
    )
    project(
        folder / "old",
        steady=dag("steady", INSERT % 1, schedule=spanning),
        edited=dag("edited", REPLACE % 1),
        lost=dag("lost", REPLACE % 1),
    )
    project(
        folder / "new",
        steady=dag("steady", INSERT % 1),
        edited=dag("edited", INSERT % 2, minutes=1),
        lost="from airflow import no_such_name  # DAG",
    )
    return write_files(
        folder, {f"new/scenarios/{name}.yaml": CUT.format(name) for name in ("steady", "edited", "lost")}
    )


@pytest.fixture(scope="module")
def compared(folder):
    sides = "--from-config", "old/chaos.yaml", "--to-config", "new/chaos.yaml"
    return chaos("compare", *sides, cwd=folder, out=folder / "out")


def comparison_of(finished):
    assert (finished.out / "comparison.json").exists(), finished.text
    return json.loads((finished.out / "comparison.json").read_text())


def changes_of(finished):
    return {(it["scenario"], it["aspect"]): it for it in comparison_of(finished)["changes"]}


def runs_of(finished, side):
    return json.loads((finished.out / side / "results.json").read_text())["scenarios"]


def test_it_finds_every_difference_and_no_other(compared):
    assert {key: change["kind"] for key, change in changes_of(compared).items()} == {
        ("edited", "verdict"): "regression",
        ("edited", "waits"): "change",
        ("edited", "output"): "change",
        ("lost", "import"): "regression",
        ("steady", "interval"): "change",
    }
    assert compared.code == 1
    assert "no_such_name" in changes_of(compared)["lost", "import"]["message"]
    assert [note["scenario"] for note in comparison_of(compared)["failing_on_both"]] == ["steady"]


def test_only_what_differed_is_run_again(compared):
    assert changes_of(compared)["edited", "verdict"]["confirmed"]
    for side in ("from", "to"):
        assert sorted(run["name"] for run in runs_of(compared, side)) == ["edited", "edited", "lost", "steady"]


def test_both_sides_use_one_logical_date_although_their_timetables_differ(compared):
    old, new = (
        next(it["interval"] for it in runs_of(compared, side) if it["dag"] == "steady") for side in ("from", "to")
    )
    assert old["logical_date"] == new["logical_date"] == new["end"] < old["end"]


def test_the_reports_show_both_sides(compared):
    assert (compared.out / "report.html").read_text().count('<figure class="timeline"') == 5
    assert "### Regressions" in (compared.out / "summary.md").read_text()
    cases = ElementTree.parse(compared.out / "junit.xml").iter("testcase")
    assert {case.get("name") for case in cases if case.find("failure") is not None} == {"edited", "lost"}


def test_stored_results_compare_alike_and_the_other_way_round_as_fixes(compared, folder):
    again = chaos("compare", "--from", "out/from", "--to", "out/to", cwd=folder, out=folder / "again")
    assert changes_of(again) == changes_of(compared)
    back = chaos("compare", "--from", "out/to", "--to", "out/from", cwd=folder, out=folder / "back")
    assert back.code == 0
    assert {key for key, it in changes_of(back).items() if it["kind"] == "fix"} == {
        ("edited", "verdict"),
        ("lost", "import"),
    }


@pytest.mark.slow
def test_explore_finds_the_regression_with_no_scenario(folder):
    sides = "--from-config", "old/chaos.yaml", "--to-config", "new/chaos.yaml"
    finished = chaos("compare", "--explore", *sides, cwd=folder, out=folder / "explored")
    regressed = {it["dag"] for it in comparison_of(finished)["changes"] if it["kind"] == "regression"}
    assert (finished.code, regressed) == (1, {"edited", "lost"})
    assert comparison_of(finished)["not_judged"] == []


@pytest.mark.slow
def test_a_version_does_not_differ_from_itself(folder):
    sides = "--from", "3.4.1", "--to", "3.4.1", "--config", "old/chaos.yaml"
    finished = chaos("compare", "new/scenarios", *sides, cwd=folder, out=folder / "itself")
    assert (finished.code, changes_of(finished), comparison_of(finished)["compared"]) == (0, {}, 3)

"""A user's own pytest run: scenario files, the `chaos` fixture, and their own check and fault."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.command import Finished, chaos, codes, write_files

CUT = "dag: orders\nfaults:\n  - drop: warehouse\n    at: {task: load, point: %s}\n"
PROJECT = {
    "chaos.yaml": "warehouse: {setup: schema.sql}\nextensions: [conftest.py]",
    "schema.sql": "CREATE TABLE orders (id int, cents int); CREATE TABLE other (n int);",
    "dags/orders.py": """
        from datetime import datetime

        from airflow.providers.postgres.hooks.postgres import PostgresHook
        from airflow.sdk import DAG, task

        def load():
            PostgresHook("warehouse").run("INSERT INTO orders VALUES (1, 100), (2, 250)")

        for name in ("orders", "late"):
            with DAG(name, schedule="@daily", start_date=datetime(2026, 1, 1)):
                task(load, retries=1)()
        """,
    "conftest.py": """
        import psycopg

        from airflow_chaos import Disruption, Finding, Release, check, disrupts
        from airflow_chaos.history import FaultLanded

        @disrupts("read-only", "warehouse")
        class ReadOnly(Disruption):
            async def inject(self, hit):
                self.run("ALTER DATABASE warehouse SET default_transaction_read_only = on")
                return Release.PASS

            async def heal(self):
                self.run("ALTER DATABASE warehouse RESET default_transaction_read_only")

            def run(self, statement):
                with psycopg.connect(self.warehouse_dsn("postgres")) as connection:
                    connection.execute(statement)

        @check("struck-at-start")
        def struck_at_start(history):
            for landing in history.all(FaultLanded):
                if landing.point == "start":
                    yield Finding(code="struck-at-start", message="A fault landed at the start.")
        """,
    "scenarios/before.yaml": CUT % "before_commit",
    "scenarios/doubled.yaml": CUT % "after_commit",
    "scenarios/idle.yaml": CUT % "mid_copy",
    "scenarios/misspelt.yaml": "dag: orders\nexpect: {tasks: {lod: {tries: 1}}}",
    "scenarios/own.yaml": """
        dag: orders
        faults:
          - {read-only: warehouse, at: {task: load}, for: 1m}
        expect: {tasks: {load: {tries: 2}}}
        known_failure: struck-at-start
        """,
    "test_orders.py": """
        import pytest

        from airflow_chaos import At, Fault, Inconclusive

        def test_tables(chaos):
            cut = Fault(kind="drop", target="warehouse", at=At(task="load", point="after_commit"))
            run = chaos.run("late", faults=[cut], logical_date="2026-03-02")
            assert (run.verdict, run.codes, run.tasks["load"].tries) == ("fail", {"duplicate-rows"}, 2)
            assert run.table("orders")["cents"].sum() == 700
            assert list(run.table("other").columns) == ["n"]

        def test_no_proof(chaos):
            with pytest.raises(Inconclusive):
                chaos.run("orders", faults=[{"drop": "warehouse", "at": {"point": "mid_copy"}}])
        """,
}


def run_pytest(project, *arguments):
    out = project / "reports" / str(len(list(project.glob("reports/*"))))
    command = [sys.executable, "-m", "pytest", f"--chaos-out={out}", f"--junitxml={out}/pytest.xml", *arguments]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=500)
    return Finished(done.returncode, done.stdout + done.stderr, out)


def failed_by_name(finished):
    cases = ElementTree.parse(finished.out / "pytest.xml").iter("testcase")
    return {case.get("name"): case.find("failure") is not None for case in cases}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("plugin"), PROJECT)


@pytest.fixture(scope="module")
def finished(project):
    return run_pytest(project)


def test_each_scenario_file_is_a_test_beside_those_that_use_the_fixture(finished):
    failed = {"doubled": True, "idle": True, "misspelt": True}
    passed = {"before": False, "own": False, "test_tables": False, "test_no_proof": False}
    assert failed_by_name(finished) == failed | passed, finished.text
    assert finished.code == 1
    assert "Did you mean 'load'?" in finished.text
    assert "Replay: airflow-chaos run scenarios/doubled.yaml" in finished.text


def test_scenarios_run_at_the_same_time(finished):
    histories = [finished.history(name) for name in ("before", "doubled", "own")]
    assert max(history[0]["wall"] for history in histories) < min(history[-1]["wall"] for history in histories)


def test_one_report_holds_them_all(finished):
    assert len(finished.scenarios) == 7
    assert not finished.results["interrupted"]
    assert (finished.scenarios["own"]["verdict"], codes(finished.scenarios["own"])) == ("caught", ["struck-at-start"])


def test_lf_selects_the_failures(project, finished):
    text = run_pytest(project, "--lf", "--collect-only", "-q").text
    assert [line.partition("::")[2] for line in text.splitlines() if "::" in line] == ["doubled", "idle", "misspelt"]


def test_a_recheck_needs_the_users_own_checks_and_faults(project, finished, tmp_path):
    again = chaos("report", finished.out, "--recheck", cwd=project, out=tmp_path / "with")
    assert {name: it["verdict"] for name, it in again.scenarios.items()} == {
        name: it["verdict"] for name, it in finished.scenarios.items()
    }
    without = chaos("report", finished.out, "--recheck", cwd=tmp_path, out=tmp_path / "without")
    assert [without.scenarios[name]["verdict"] for name in ("before", "own")] == ["inconclusive"] * 2


@pytest.mark.slow
def test_the_command_line_repeats_a_scenario_with_the_users_own_fault_and_check(project):
    done = chaos("run", "-k", "own", "--repeat", 2, cwd=project, out=project / "reports" / "repeated")
    assert [(it["name"], it["verdict"]) for it in done.results["scenarios"]] == [("own", "caught")] * 2


@pytest.mark.slow
def test_x_stops_at_the_first_failure(project):
    stopped = run_pytest(project, "-x", "scenarios/misspelt.yaml", "scenarios/before.yaml")
    assert (stopped.code, failed_by_name(stopped)) == (1, {"misspelt": True})
    assert stopped.results["interrupted"]


@pytest.mark.slow
def test_xdist_workers_merge_into_one_report(project):
    merged = run_pytest(project, "-n", "2", "-k", "before or doubled or own")
    assert {name: it["verdict"] for name, it in merged.scenarios.items()} == {
        "before": "pass",
        "doubled": "fail",
        "own": "caught",
    }
    assert {merged.scenarios[name]["folder"].partition("/")[0] for name in merged.scenarios} == {"gw0", "gw1"}
    assert merged.history("doubled")


@pytest.mark.slow
def test_shards_merge_into_one_report_although_one_is_empty(project):
    shards = [run_pytest(project, "-k", "before", f"--chaos-shard={index}/2") for index in (1, 2)]
    merged = chaos("report", *(shard.out for shard in shards), cwd=project, out=project / "reports" / "merged")
    assert [it.code for it in (*shards, merged)] == [0, 0, 0]
    assert list(merged.scenarios) == ["before"]

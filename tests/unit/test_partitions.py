"""Which changes to an earlier date's rows and files are defects, and which are a DAG's ordinary work."""

from datetime import UTC, datetime

import psycopg
import pytest
from support.command import write_files
from support.histories import Script, codes

from airflow_chaos.history import PartitionChanged
from airflow_chaos.outputs.listing import list_files
from airflow_chaos.outputs.partitions import Date, changed_files, changed_rows, note_rows
from airflow_chaos.warehouse.baseline import Baseline, Expected
from airflow_chaos.warehouse.snapshot import RunFacts

EARLIER, MAIN = datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 3, 2, tzinfo=UTC)
DATES = [Date.of("2026-03-01", EARLIER, MAIN)]
RELOAD = "TRUNCATE {0}; INSERT INTO {0} VALUES (1, '2026-03-02', 20), (3, '2026-03-02', 20)"
PLAIN = "id int, day date, n int"


@pytest.fixture
def changes(postgres, new_database):
    name = new_database()

    def after(table, columns, main_run, rules=()):
        baseline = Baseline(doubts=(), default_database=name, databases={name: Expected()}, runs=(), rules=dict(rules))
        with psycopg.connect(postgres.dsn(name), autocommit=True) as connection:
            connection.execute(f"CREATE TABLE {table} ({columns})")
            connection.execute(f"INSERT INTO {table} VALUES (1, '2026-03-01', 10), (2, '2026-03-01', 10)")
            noted = note_rows(postgres.dsn, baseline, DATES)
            connection.execute(main_run.format(table))
            found = [(change.change, change.rows) for change in changed_rows(postgres.dsn, name, noted)]
            connection.execute(f"DROP TABLE IF EXISTS {table}")
        return found

    return after


def test_harm_to_an_earlier_date_is_seen(changes):
    assert changes("facts", PLAIN, RELOAD) == [("lost", 2)]
    assert changes("facts", "id int, day text, n int", "DROP TABLE {0}") == [("lost", 2)]
    assert changes("facts", "id int PRIMARY KEY, day timestamptz, n int", "DELETE FROM {0} WHERE id = 1") == [
        ("lost", 1)
    ]
    assert changes("facts", "id int PRIMARY KEY, day date, n int", "UPDATE {0} SET n = n * 2") == [("altered", 2)]
    assert changes("facts", PLAIN, "INSERT INTO {0} SELECT * FROM {0}") == [("doubled", 2)]
    assert changes("facts_20260301", "id int, note text, n int", "DROP TABLE {0}") == [("lost", 2)]
    assert changes("snapshots", "id int, as_of date, n int, UNIQUE (id, as_of)", RELOAD) == [("lost", 2)]


def test_tables_that_rightly_change_are_left_alone(changes):
    assert changes("facts", PLAIN, "INSERT INTO {0} VALUES (9, '2026-03-01', 1), (1, '2026-03-02', 10)") == []
    assert changes("facts", PLAIN, "UPDATE {0} SET n = 10") == []
    assert changes("totals", "id int PRIMARY KEY, day date, n int", RELOAD) == []
    assert changes("totals", "id int, first_seen date, n int", "UPDATE {0} SET n = n + 1") == []
    assert changes("totals", "id int, month date, n int", "UPDATE {0} SET n = n + 1") == []
    assert changes("stock", "id int, as_of date, n int", RELOAD) == []
    assert changes("stock_snapshot", PLAIN, RELOAD) == []
    assert changes("stg_facts", PLAIN, RELOAD) == []
    assert changes("facts", PLAIN, RELOAD, rules={"facts": {"ignore": ["day"]}}) == []


def test_an_earlier_hour_of_the_same_day_does_not_own_the_day(tmp_path):
    hour = Date.of("01:00", MAIN.replace(hour=1), MAIN.replace(hour=2))
    before = files(tmp_path, {"2026-03-02/01.txt": "a", "2026-03-02.txt": "a"})
    assert [change.subject for change in changed_files(before, [], [hour])] == ["out/2026-03-02/01.txt"]


def files(folder, contents):
    return list_files({"out": write_files(folder, contents)}, RunFacts(began=MAIN, ended=MAIN, aliases={}))


def test_only_the_files_of_an_earlier_date_must_stay(tmp_path):
    free = ["latest.csv", "monthly/2026-03-01.csv", "2026-03-01.csv.tmp"]
    held = ["20260301.csv", "year=2026/month=03/day=01/a.csv"]
    before = files(tmp_path / "before", dict.fromkeys([*free, *held, "same-2026-03-01.csv"], "old"))
    after = files(tmp_path / "after", dict.fromkeys([*free, held[0]], "new") | {"same-2026-03-01.csv": "old"})
    found = [(change.subject, change.change) for change in changed_files(before, after, DATES)]
    assert found == [(f"out/{held[0]}", "altered"), (f"out/{held[1]}", "lost")]


def test_the_finding_blames_the_statement_that_removes():
    script = Script().begin().commit("INSERT INTO facts VALUES (1)", "TRUNCATE facts").succeed()
    result = script.add(PartitionChanged(subject="facts", date="2026-03-01", change="lost", rows=100)).judge()
    assert codes(result) == ["missing-rows"]
    assert (result.findings[0].task, result.findings[0].statement) == ("load", "TRUNCATE facts")
    assert "removed 100 rows of `facts`, which belonged to 2026-03-01" in result.findings[0].message

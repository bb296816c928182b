from collections import Counter

import psycopg
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from psycopg.sql import quote
from support.warehouse import check, outcome
from support.warehouse import warehouse as warehouse

from airflow_chaos.evidence import Sample, TableComparison
from airflow_chaos.scenario.model import TableExpectation
from airflow_chaos.warehouse import catalog
from airflow_chaos.warehouse.rows import compare_tables, count_tables

ORDERS = "CREATE TABLE t (id serial PRIMARY KEY, k int, v numeric, at timestamptz DEFAULT now());"


def load(low=1, high=10):
    return f"INSERT INTO t (k, v) SELECT i, i * 1.5 FROM generate_series({low}, {high}) i;"


@pytest.mark.parametrize(
    ("faulted", "expected"),
    [
        (load(), {}),
        (f"BEGIN; {load()} ROLLBACK; {load()}", {}),
        (load() + load(), {"t": {"duplicated": 10}}),
        (load(1, 6), {"t": {"missing": 4}}),
        (load(1, 5) + load(1, 5), {"t": {"duplicated": 5, "missing": 5}}),
        (load() + "UPDATE t SET v = v + 1 WHERE k < 4", {"t": {"changed": 3}}),
    ],
)
def test_differences_are_classified(warehouse, faulted, expected):
    assert warehouse.learn(ORDERS, load()).doubts == ()
    found = warehouse.compare(faulted)
    assert outcome(found) == expected
    assert found["t"].columns == ("k", "v")
    assert set(found["t"].ignored) == {"id", "at"}


def test_a_double_count_is_changed_and_paired_by_key(warehouse):
    setup = "CREATE TABLE t (n int, k text PRIMARY KEY); INSERT INTO t VALUES (1, 'b'), (2, 'a'), (9, 'c')"
    bump = "UPDATE t SET n = n + 1 WHERE k < 'c';"
    warehouse.learn(setup, bump)
    found = warehouse.compare(bump * 2)
    assert outcome(found) == {"t": {"changed": 2}}
    pairs = [(sample.clean_row, sample.row) for sample in found["t"].changed_samples]
    assert pairs == [(("2", "b"), ("3", "b")), (("3", "a"), ("4", "a"))]


def test_only_changed_tables_are_listed(warehouse):
    warehouse.learn(ORDERS + "CREATE TABLE seed AS SELECT 1 a; CREATE TABLE gone ()", load() + "DROP TABLE gone")
    assert set(warehouse.compare(load() + "DROP TABLE gone")) == {"t", "gone"}
    assert outcome(warehouse.compare(load() + "DROP TABLE gone; DELETE FROM seed")) == {"seed": {"missing": 1}}


def test_awkward_types_and_names(warehouse):
    table = '"Rå data"."a.b ""%s"" @"'
    setup = f"""
        CREATE SCHEMA "Rå data"; CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric;
        CREATE TABLE {table} ("n@ %" float8, "É" json, t int[], m bytea, e mood, p price, x xml, g point, "@" text);
        CREATE TABLE bare ();
    """
    row = rf"""INSERT INTO {table} VALUES
        ('NaN', '{{"a": 1, "b": 2}}', '{{1,NULL}}', '\x00ff', 'ok', 1.0, '<a/>', '(1,2)', E'\t\n\\N'),
        ('-0', '"\u0000"', NULL, NULL, NULL, 'NaN', NULL, NULL, ''); INSERT INTO bare DEFAULT VALUES;"""
    respelt = row.replace('"a": 1, "b": 2', '"b":2,"a":1').replace("1.0", "1.000").replace("'-0'", "0")
    label = 'Rå data."a.b ""%s"" @"'
    assert check(warehouse, setup, row, respelt) == {}
    assert outcome(warehouse.compare(row * 2)) == {label: {"duplicated": 2}, "bare": {"duplicated": 1}}
    assert outcome(warehouse.compare(row.replace("NULL, '')", "NULL, NULL)"))) == {label: {"changed": 1}}


@pytest.mark.parametrize(
    ("kind", "pairs", "changed"),
    [
        (
            "float8",
            [("0.6", "0.6000000000000001"), ("0", "5.551115123125783e-17"), ("1e20", "1.0000000000000002e20")],
            0,
        ),
        ("float8", [("1e15", "1000000000000001"), ("1000000000000.01", "1000000000000.02"), ("1e-20", "2e-20")], 3),
        ("float8", [("1", "1.000001"), ("NaN", "2"), ("Infinity", "1e308")], 3),
        ("float4", [("0.6", "0.6000001")], 0),
        ("float4", [("16000000", "16000001")], 1),
        ("numeric", [("0.6", "0.6000000000000001")], 0),
        ("numeric", [("12345678901234.56", "12345678901234.57"), ("1", "1.00000000000000000001")], 2),
    ],
)
def test_rounding_is_no_change_but_a_real_difference_is(warehouse, kind, pairs, changed):
    clean, faulted = (
        "".join(f"INSERT INTO t VALUES ({k}, '{pair[side]}');" for k, pair in enumerate(pairs)) for side in (0, 1)
    )
    found = check(warehouse, f"CREATE TABLE t (k int, v {kind})", clean, faulted)
    assert found == ({"t": {"changed": changed}} if changed else {})


@pytest.mark.parametrize("key", ["i", "0"])
def test_a_change_cannot_hide_among_close_values(warehouse, key):
    # Each value is within rounding of the next, all the way from the lowest of one run to the highest of the other.
    load = f"CREATE TABLE t AS SELECT {key} k, (50 + i * 0.0003)::real v FROM generate_series(1, 100) i;"
    assert "changed" in check(warehouse, "", load, load + "UPDATE t SET v = v + 0.01")["t"]


def test_roundings_that_change_places_are_no_change(warehouse):
    load = "INSERT INTO t VALUES ({}, 0.6), ({}, 0.6000000000000001)"
    assert check(warehouse, "CREATE TABLE t (k int, v float8)", load.format(1, 2), load.format(2, 1)) == {}


def test_partitions_children_and_materialized_views_count_once(warehouse):
    setup = """
        CREATE TABLE p (k int) PARTITION BY RANGE (k); CREATE TABLE base (k int); CREATE TABLE kid () INHERITS (base);
        CREATE MATERIALIZED VIEW v AS TABLE p WITH NO DATA; CREATE MATERIALIZED VIEW never AS TABLE p WITH NO DATA;
    """
    make = "CREATE TABLE p1 PARTITION OF p DEFAULT;"
    write = "INSERT INTO p VALUES (1); INSERT INTO kid VALUES (1); REFRESH MATERIALIZED VIEW v;"
    assert check(warehouse, setup, make + write, make + write * 2) == {n: {"duplicated": 1} for n in ("p", "kid", "v")}


def test_swapped_dropped_and_left_behind(warehouse):
    swap = "CREATE TABLE s_RUN_ID AS SELECT 1 k; DROP TABLE t; ALTER TABLE s_RUN_ID RENAME TO t;"
    assert check(warehouse, "CREATE TABLE t (k int)", swap, swap * 2) == {}
    left = warehouse.compare(swap + "CREATE TABLE s_RUN_ID AS SELECT 1 k; CREATE TABLE t_tmp AS SELECT 1 k")
    assert outcome(left) == {}
    assert "left behind" in left["s_<run id>"].ignored["*"]
    assert outcome(warehouse.compare(swap + "CREATE TABLE t2 AS TABLE t")) == {"t2": {"duplicated": 1, "shape": "new"}}
    assert outcome(warehouse.compare("DROP TABLE t")) == {"t": {"missing": 1, "shape": "absent"}}
    assert outcome(warehouse.compare(swap + "ALTER TABLE t ADD x int")) == {"t": {"shape": "other columns: it has x"}}


def test_generated_table_names(warehouse):
    make = "CREATE TABLE a_RUN_ID AS SELECT 1 k; CREATE TABLE b_RANDOM AS SELECT 1 k;"
    assert check(warehouse, "", make, make) == {}
    assert outcome(warehouse.compare(make + "INSERT INTO a_RUN_ID VALUES (1)")) == {"a_<run id>": {"duplicated": 1}}
    doubled = outcome(warehouse.compare(make + "CREATE TABLE b_0a1b2c3d AS SELECT 1 k"))
    assert list(doubled.values()) == [{"duplicated": 1, "shape": "new"}]


def test_staging_tables_that_clean_runs_leave_too(warehouse):
    make = "CREATE TABLE stg_RANDOM AS SELECT 1 k; CREATE TABLE tmp_try{} AS SELECT 1 k;"
    failed = "CREATE TABLE stg_ffffffff (k int);"
    assert check(warehouse, "", make.format(1), failed + make.format(2)) == {}


def test_other_databases_and_their_settings(warehouse):
    warehouse.execute("CREATE DATABASE other")
    try:
        warehouse.execute(
            "CREATE TABLE t AS SELECT date '2020-01-02' d, timestamptz '2020-01-02' z, 0.1::float8 / 3 f", "other"
        )
        warehouse.learn("", "")
        for setting in ("DateStyle = German", "TimeZone = 'Asia/Tokyo'", "extra_float_digits = -5", "search_path = x"):
            warehouse.execute(f"ALTER DATABASE other SET {setting}")
        assert warehouse.compare("") == {}
        warehouse.execute("INSERT INTO public.t TABLE public.t", "other")
        warehouse.execute("ALTER DATABASE other SET default_transaction_read_only = on")
        assert outcome(warehouse.compare("")) == {"other.public.t": {"duplicated": 1}}
    finally:
        warehouse.execute("DROP DATABASE other WITH (FORCE)")


def test_a_lock_is_a_doubt(warehouse, monkeypatch):
    monkeypatch.setattr(catalog, "LOCK_TIMEOUT_S", 0.05)
    baseline = warehouse.learn(ORDERS, load())
    with psycopg.connect(warehouse.dsn_of()) as holder:
        holder.execute("LOCK t")
        (found,) = compare_tables(warehouse.dsn_of, baseline, baseline.runs[-1])
        assert "stayed locked" in found.doubt
        assert "stayed locked" in warehouse.snapshot(None).unread["postgres"]


def test_rules(warehouse):
    setup = ORDERS + "CREATE SCHEMA raw; CREATE TABLE raw.log (a int); CREATE TABLE raw.noise (a float8);"
    log, noise = "INSERT INTO raw.log VALUES (1);", "INSERT INTO raw.noise VALUES (random());"
    rules = {"*": {"ignore": ["v"]}, "log": {"append_only": True}, "postgres.raw.n*": {"ignore": True}}
    faulted = load() + "UPDATE t SET v = 0;" + (log + noise) * 2
    assert check(warehouse, setup, load() + log + noise, faulted, rules=rules) == {}
    assert outcome(warehouse.compare(load() * 2)) == {"t": {"duplicated": 10}, "raw.log": {"missing": 1}}
    burnt = f"SELECT nextval('t_id_seq'); {load(1, 1)}"
    found = check(warehouse, ORDERS, load(1, 1), burnt, rules={"public.t": {"compare": ["id"]}})
    assert found == {"t": {"duplicated": 1, "missing": 1}}
    (doubt,) = warehouse.learn(ORDERS, load(), rules={"t": {"ignore": ["idd"]}}).doubts
    assert "Did you mean id?" in doubt


def test_counts(warehouse):
    warehouse.seed(ORDERS + load() + load(1, 2) + "CREATE SCHEMA raw; CREATE VIEW raw.v AS TABLE t")
    wanted = {"t": ("k", "v"), "postgres.raw.v": (), "v": ("id",), "tt": (), "public.t": ("kk",)}
    expected = {name: TableExpectation(unique=unique) for name, unique in wanted.items()}
    table, view, bare, no_table, no_column = count_tables(warehouse.dsn_of, "postgres", expected)
    assert (table.rows, table.repeated_keys, table.samples[0]) == (12, 2, Sample(row=("1", "1.5"), count=2))
    assert (view.rows, bare.rows, bare.repeated_keys) == (12, 12, 0)
    assert no_table.error == "There is no table tt. Did you mean t?"
    assert no_column.error == "public.t has no column kk. Did you mean k?"


ROW = st.tuples(st.none() | st.integers(0, 2), st.sampled_from([None, "", "a", "\\N", ",", '"', "é\n"]))


@st.composite
def clean_and_faulted(draw):
    """The second is the first with each row dropped, kept, doubled or changed, since near misses are the hard cases."""
    clean = draw(st.lists(ROW))
    fates = (st.sampled_from([[row], [], [row, row], [(row[0], None)], [(row[0], "")]]) for row in clean)
    return clean, [row for fate in fates for row in draw(fate)] + draw(st.lists(ROW, max_size=2))


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(runs=clean_and_faulted())
@example(runs=([(1, None)], [(1, "")]))
def test_counts_agree_with_a_counter(warehouse, runs):
    def insert(rows):
        return "".join(f"INSERT INTO t (a, b) VALUES ({quote(a)}, {quote(b)});" for a, b in rows)

    clean, faulted = runs
    setup = "CREATE TABLE t (id serial, a int, b text, c int DEFAULT 1, at timestamptz DEFAULT now())"
    warehouse.learn(setup, insert(clean), insert(reversed(clean)))
    found = warehouse.compare(f"BEGIN; {insert(clean)} ROLLBACK; {insert(faulted)}").get(
        "t", TableComparison(table="t")
    )
    surplus, deficit = Counter(faulted) - Counter(clean), Counter(clean) - Counter(faulted)
    changed = min(sum(count for row, count in surplus.items() if row not in clean), deficit.total())
    assert (found.rows, found.clean_rows, found.doubt) == (len(faulted), len(clean), None)
    assert (found.duplicated, found.missing, found.changed) == (
        surplus.total() - changed,
        deficit.total() - changed,
        changed,
    )

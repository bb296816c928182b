from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.warehouse import check, outcome
from support.warehouse import warehouse as warehouse

from airflow_chaos.warehouse.snapshot import RunFacts
from airflow_chaos.warehouse.volatile_text import TRY_HINTS, clock_hints, clock_pattern, try_pattern

THEN = datetime(2031, 5, 6, 23, 59, 58, tzinfo=UTC)
LATER = THEN + timedelta(hours=3, seconds=7)


def test_keys_that_the_dag_supplies_are_compared(warehouse):
    def supply(*ids):
        rows = "".join(f"INSERT INTO t VALUES ({id_}, {place});" for place, id_ in enumerate(ids))
        return rows + "SELECT setval('t_id_seq', 500);"

    found = check(warehouse, "CREATE TABLE t (id serial, v int)", supply(100, 500), supply(500, 100))
    assert found == {"t": {"changed": 2}}


@pytest.mark.parametrize(
    "key", ["int GENERATED ALWAYS AS IDENTITY", "text DEFAULT 'INV-' || nextval('s')", "int DEFAULT nextval('down')"]
)
def test_generated_keys(warehouse, key):
    setup = f"CREATE SEQUENCE s; CREATE SEQUENCE down INCREMENT -1; CREATE TABLE t (id {key}, v int);"
    load = "INSERT INTO t (v) VALUES (1), (2);"
    assert check(warehouse, setup + load, load, f"BEGIN; {load} ROLLBACK; {load}") == {}
    assert outcome(warehouse.compare(load + "UPDATE t SET id = DEFAULT"))["t"]["missing"] == 2  # seeded keys


def test_a_restarted_sequence(warehouse):
    load = "INSERT INTO t (v) VALUES (1), (2);"
    empty = "BEGIN; TRUNCATE t RESTART IDENTITY; COMMIT;"
    setup = "CREATE TABLE t (id serial, v int);" + load
    assert check(warehouse, setup, empty + load, f"{empty} BEGIN; {load} ROLLBACK; {load}") == {}


@pytest.mark.parametrize("column", ["c int REFERENCES customers", "customer_id int", "buyer_id int"])
def test_references_must_point_to_an_equal_row(warehouse, column):
    setup = f"CREATE TABLE customers (id serial PRIMARY KEY, name text); CREATE TABLE orders ({column}, item text);"
    parents = "INSERT INTO customers (name) VALUES ('a'), ('b');"
    children = "INSERT INTO orders SELECT id, name FROM customers;"
    burn = f"BEGIN; {parents} ROLLBACK;"
    assert check(warehouse, setup, parents + children, burn + parents + children) == {}
    crossed = burn + parents + children.replace("SELECT id", "SELECT 7 - id")
    assert outcome(warehouse.compare(crossed)) == {"orders": {"changed": 2}}
    assert outcome(warehouse.compare(burn + parents + children * 2)) == {"orders": {"duplicated": 2}}


def test_a_dangling_reference_is_found(warehouse):
    setup = "CREATE TABLE customers (id serial, name text); CREATE TABLE orders (customer_id int, item text);"
    parents = "DELETE FROM customers; INSERT INTO customers (name) VALUES ('a'), ('b');"
    children = "INSERT INTO orders SELECT id, name FROM customers;"
    assert check(warehouse, setup, parents + children, parents + children + parents) == {"orders": {"changed": 2}}


def test_natural_ids_and_totals_are_not_taken_for_references(warehouse):
    setup = """CREATE TABLE customers (id serial, source int); CREATE TABLE orders (customer_id int);
        CREATE TABLE totals (customers int); INSERT INTO totals VALUES (0); INSERT INTO orders VALUES (1);"""
    load = """DELETE FROM customers; INSERT INTO customers (source) VALUES (1), (2);
        UPDATE totals SET customers = customers + 2; UPDATE orders SET customer_id = 2;"""
    assert check(warehouse, setup, load, load * 2) == {"totals": {"changed": 1}}


def test_source_ids_that_count_from_one_are_not_taken_for_references(warehouse):
    setup = """CREATE TABLE raw_customers AS SELECT 1 id, 'a' name; CREATE TABLE customers (id serial, name text);
        CREATE TABLE orders (id serial, order_id int, customer_id int);"""
    load = "INSERT INTO customers (name) VALUES ('a'); INSERT INTO orders (order_id, customer_id) VALUES (1, 1);"
    assert check(warehouse, setup, load, f"BEGIN; {load} ROLLBACK; {load}") == {}
    assert outcome(warehouse.compare(load * 2)) == {"orders": {"duplicated": 1}, "customers": {"duplicated": 1}}


def test_an_id_that_keeps_its_values_is_not_taken_for_the_key_of_its_own_row(warehouse):
    load = "CREATE TABLE t (id serial, order_id int, v int); INSERT INTO t (order_id, v) VALUES (1, 1), (2, 2), (3, 3);"
    again = "UPDATE t SET v = v + 1; INSERT INTO t (order_id, v) VALUES (1, 9)"
    assert check(warehouse, "", load, load + again) == {"t": {"changed": 3, "duplicated": 1}}


def test_a_reference_is_guessed_beside_a_rounded_sum(warehouse):
    setup = "CREATE TABLE customers (id serial, name text); CREATE TABLE totals (buyer_id int, total float8);"
    load = "INSERT INTO customers (name) VALUES ('a'); INSERT INTO totals SELECT id, {} FROM customers;"
    burnt = "SELECT nextval('customers_id_seq');" + load.format("0.6000000000000001")
    assert check(warehouse, setup, load.format("0.6"), burnt) == {}


def test_a_load_time_far_down_a_table_is_found(warehouse):
    load = "CREATE TABLE t AS SELECT i, CASE WHEN i > 2000 THEN '{}' END note FROM generate_series(1, 2001) i"
    assert (
        "within the run"
        in warehouse.learn("", load.format(THEN), at=THEN).databases["postgres"].plans["t"].masks["note"][0].reason
    )


def test_random_keys_and_a_tree(warehouse):
    setup = """CREATE TABLE a (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), v int);
        CREATE TABLE b (owner uuid, v int);
        CREATE TABLE tree (id serial PRIMARY KEY, up int REFERENCES tree, v int);"""
    load = """INSERT INTO a (v) VALUES (1), (2); INSERT INTO b TABLE a;
        INSERT INTO tree (v) VALUES (1); INSERT INTO tree (up, v) SELECT id, 2 FROM tree;"""
    assert check(warehouse, setup, load, f"BEGIN; {load} ROLLBACK; {load}") == {}
    assert outcome(warehouse.compare(load + "UPDATE b SET v = 3 - v")) == {"b": {"changed": 2}}


def test_a_batch_number_from_a_sequence_of_no_table(warehouse):
    load = "SELECT nextval('s'); DELETE FROM t; INSERT INTO t VALUES (currval('s'), 5);"
    assert check(warehouse, "CREATE SEQUENCE s; CREATE TABLE t (batch_id int, v int)", load, load * 2) == {}


def test_load_times_in_any_form(warehouse):
    def load(at):
        now = f"timestamptz '{at}'"
        return f"""CREATE TABLE t AS SELECT 1 n, {now} a, extract(epoch FROM {now})::int8 b, {now}::date c,
            to_char({now}, 'YYYYMMDD"T"HH24MISS') d, jsonb_build_object('at', {now}, 'n', 1) e,
            {now} AT TIME ZONE 'Asia/Kolkata' f, date_trunc('hour', {now}) g, extract(epoch FROM {now}) * 1000 h,
            date '{THEN.date()}' logical_date;"""

    assert warehouse.learn("", load(THEN), at=THEN).doubts == ()
    found = warehouse.compare(load(LATER), at=LATER)
    assert outcome(found) == {}
    assert set(found["t"].ignored) == set("abcdefgh")
    for change in ("a = '2020-01-01'", "a = NULL", "c = c + 5", """e = e || '{"n": 2}'"""):
        assert outcome(warehouse.compare(load(LATER) + f"UPDATE t SET {change}", at=LATER)) == {"t": {"changed": 1}}
    assert outcome(warehouse.compare(load(LATER) + "INSERT INTO t TABLE t", at=LATER)) == {"t": {"duplicated": 1}}


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(offset=st.sampled_from([0, 19_800]), data=st.data())
def test_hints_let_through_all_that_their_patterns_match(offset, data):
    runs = [RunFacts(began=at, ended=at + timedelta(seconds=2), aliases={}) for at in (THEN, LATER)]
    for pattern, hints in ((clock_pattern(runs, offset), clock_hints(runs, offset)), (try_pattern(runs), TRY_HINTS)):
        text = data.draw(st.from_regex(pattern, fullmatch=True))
        assert any(fnmatchcase(text, hint.replace("%", "*").replace("_", "?")) for hint in hints)


@pytest.mark.parametrize(("column", "expected"), [("updated_at", {}), ("deleted_at", {"t": {"changed": 1}})])
def test_a_time_that_only_the_retry_sets(warehouse, column, expected):
    upsert = f"INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET {column} = now();"
    assert check(warehouse, f"CREATE TABLE t (k int UNIQUE, {column} timestamptz)", upsert, upsert * 2) == expected


def test_run_ids_and_try_numbers(warehouse):
    setup = "CREATE TABLE t (run text, try_number int, note text, attempts int)"
    row = "INSERT INTO t VALUES ('in RUN_ID', {0}, 'on attempt {0}', {1})"
    assert check(warehouse, setup, row.format(1, 1), row.format(2, 1)) == {}
    assert outcome(warehouse.compare(row.format(2, 2))) == {"t": {"changed": 1}}
    assert outcome(warehouse.compare(row.format(3, 1))) == {"t": {"changed": 1}}
    assert outcome(warehouse.compare(row.format(1, 1).replace("in ", "out "))) == {"t": {"changed": 1}}


def test_varying_columns_leave_seed_rows_and_other_keys_compared(warehouse):
    setup = "CREATE TABLE t (k int, token text, doc jsonb); INSERT INTO t VALUES (0, 'seed', '{}');"
    load = """INSERT INTO t VALUES (1, 'xRANDOM', '{"request": "RANDOM", "n": 1}');"""
    assert check(warehouse, setup, load, load) == {}
    assert warehouse.compare(load)["t"].ignored["token"] == "differs between two clean runs"
    assert outcome(warehouse.compare(load + "UPDATE t SET token = 'lost'")) == {"t": {"changed": 1}}
    assert outcome(warehouse.compare(load.replace("'xRANDOM'", "NULL"))) == {"t": {"changed": 1}}
    assert outcome(warehouse.compare(load.replace('"n": 1', '"n": 2'))) == {"t": {"changed": 1}}


def test_row_numbers_that_land_on_other_rows(warehouse):
    one, other = "INSERT INTO t VALUES ('a', 1), ('b', 2);", "INSERT INTO t VALUES ('a', 2), ('b', 1);"
    assert check(warehouse, "CREATE TABLE t (name text, row_id int)", one, one * 2, second=other) == {
        "t": {"duplicated": 2}
    }


@pytest.mark.parametrize(
    ("column", "value"), [("float8", "random()"), ("text", "random()"), ("jsonb", "jsonb_build_object('n', random())")]
)
def test_a_varying_measure_is_a_doubt_unless_ruled_on(warehouse, column, value):
    setup, load = f"CREATE TABLE t (k int, total {column})", f"INSERT INTO t VALUES (1, {value});"
    (doubt,) = warehouse.learn(setup, load).doubts
    assert "could hide a double count" in doubt
    assert outcome(warehouse.compare(load * 2)) == {"t": {"duplicated": 1, "doubt": doubt}}
    assert check(warehouse, setup, load, load, rules={"t": {"ignore": ["total"]}}) == {}


def test_all_written_columns_ignored_is_a_doubt(warehouse):
    setup, load = "CREATE TABLE t (id serial, at timestamptz DEFAULT now(), x int)", "INSERT INTO t DEFAULT VALUES;"
    (doubt,) = warehouse.learn(setup, load).doubts
    assert "Every column" in doubt
    assert outcome(warehouse.compare(load * 2)) == {"t": {"duplicated": 1, "doubt": doubt}}
    assert check(warehouse, setup, load, load, rules={"t": {"ignore": ["id", "at"]}}) == {}


def test_clean_runs_that_differ_in_row_count_prove_nothing(warehouse):
    load = "INSERT INTO t VALUES (1);"
    (doubt,) = warehouse.learn("CREATE TABLE t (k int)", load, load * 2).doubts
    assert "1 and 2 rows" in doubt
    assert outcome(warehouse.compare(load)) == {"t": {"doubt": doubt}}

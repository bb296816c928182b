import pytest
from unit.test_rows_support import outcome, warehouse  # noqa: F401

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

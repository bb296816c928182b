import pytest

from airflow_chaos.warehouse.sqltext import LONGEST, Kind, parse


@pytest.mark.parametrize(
    ("sql", "kinds"),
    [
        (" ; -- COMMIT\n;", ""),
        ("/* a /* nested; */ */ commit -- done", "COMMIT"),
        ("PREPARE/**/TRANSACTION 'a'; COMMIT PREPARED 'a'; PREPARE transaction AS SELECT 1", "COMMIT STANDALONE INERT"),
        ("ROLLBACK WORK /* x */ TO a; ABORT", "SAVEPOINT ROLLBACK"),
        ("""SELECT 'a;''b', E'\\';', $$;$$, $q$ $$; $q$, ";" FROM a$b$; END""", "READ COMMIT"),
        (r"SELECT date'\'; END", "READ COMMIT"),
        ("SELECT count(*) FROM t WHERE n IN (1); SELECT f(); SELECT 1 INTO t", "READ OTHER OTHER"),
        ("WITH a AS (DELETE FROM t) SELECT 1; SELECT 1 FOR UPDATE", "OTHER OTHER"),
        ("DO $$BEGIN COMMIT; END$$; DO 'BEGIN NULL; END'; CALL p()", "ROUTINE OTHER ROUTINE"),
        ("CREATE RULE r AS ON INSERT TO t DO (DELETE FROM a; DELETE FROM b); END", "OTHER COMMIT"),
        ("CREATE PROCEDURE p() BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END; END", "OTHER COMMIT"),
        ("CREATE UNIQUE INDEX CONCURRENTLY i ON t (n); REFRESH MATERIALIZED VIEW CONCURRENTLY v", "STANDALONE OTHER"),
        (f"SELECT {'1, ' * LONGEST} f()", "OTHER"),
    ],
    ids=lambda value: value[:30],
)
def test_kinds(sql, kinds):
    assert [statement.kind for statement in parse(sql)] == [Kind[name] for name in kinds.split()]


def test_a_shape_ignores_literals_but_not_names():
    one, other, elsewhere = parse(
        "INSERT INTO t1 VALUES (1, 'a');"
        "insert into t1\nvalues (-2.5,NULL), (3, '2026-01-01'::date);"
        "INSERT INTO t2 VALUES (1, 'a')"
    )
    assert one.shape == other.shape != elsewhere.shape


def test_long_statements_are_alike_wherever_they_are_cut():
    one, other = (parse("INSERT INTO t VALUES " + f"({n}, 'abc'), " * LONGEST)[0] for n in (1, 1000))
    assert one.shape == other.shape
    assert len(one.text) == LONGEST


@pytest.mark.parametrize(
    ("sql", "name"), [("CALL etl.Load(1)", "load"), ('call "Up" ()', "Up"), ('CALL "a\'b"()', None)]
)
def test_the_procedure_of_a_call(sql, name):
    assert parse(sql)[0].procedure == name

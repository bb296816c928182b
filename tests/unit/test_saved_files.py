"""Files as people save them work, or get a message that names the cause. `make soak` runs them all."""

import asyncio
import gzip
import json
import shutil
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

from airflow_chaos.errors import InputError
from airflow_chaos.scenario.loading import load_project, load_scenarios
from airflow_chaos.scenario.model import At, Wait
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.postgres import Postgres
from airflow_chaos.stack.requirements import Requirements
from airflow_chaos.stack.seeding import seed
from airflow_chaos.starter.draft import Draft

slow = pytest.mark.slow


def on_windows(text, encoding="utf-8-sig"):
    return text.replace("\n", "\r\n").encode(encoding)


def refusal(action, *arguments):
    with pytest.raises(InputError) as raised:
        action(*arguments)
    return str(raised.value)


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file into a project whose path has a space and an accent."""
    root = tmp_path / "mon dépôt"
    (root / "dags").mkdir(parents=True)
    monkeypatch.chdir(root)

    def save(name, content):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root / name

    return save


@pytest.fixture
def scenario(save):
    return lambda content: load_scenarios([save("my case.yaml", content)], Project(root="/", dags="/"))[0].scenario


@pytest.fixture
def project(save):
    return lambda content: load_project(save("chaos.yaml", content), Path.cwd())


# YAML


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_scenario(scenario, encoding):
    text = """---
name: café 3.10
dag: 3.10
serial: yes
tags: 007
logical_date: 2025-03-02 06:00:00+01:00
earlier_dates: [2025-03-01]
conf: {day: 2025-03-02, size: 5, zip: 007, full: no, country: NO, text: "5", nothing: , at: 12:30, commit: 1234e567}
known_failure:
faults:
  - &cut {drop: warehouse, for: 5 min, at: {task: 010}}
  - <<: *cut
    for: 300.5
    at:
expect:
  finishes_within: 300
  tasks:
    1:
    load[2]: {waits: [30s..59s, 1h30m]}
  tables:
    orders: {unique: id}
"""
    read = scenario(on_windows(text, encoding))
    assert (read.name, read.dag, read.serial, read.tags) == ("café 3.10", "3.10", True, ("007",))
    assert read.logical_date.isoformat() == "2025-03-02T05:00:00+00:00"
    assert read.earlier_dates == (datetime(2025, 3, 1, tzinfo=UTC),)
    assert list(read.conf.values()) == ["2025-03-02", 5, "007", False, "NO", "5", None, "12:30", "1234e567"]
    assert [(fault.duration, fault.at) for fault in read.faults] == [(300, At(task="010")), (300.5, None)]
    assert (read.expect.finishes_within, list(read.expect.tasks)) == (300, ["1", "load[2]"])
    assert read.expect.tasks["load[2]"].waits == (Wait(low=30, high=59), Wait(low=5400, high=5400))
    assert read.expect.tables["orders"].unique == ("id",)


def test_a_scenario_that_a_program_wrote_as_json(scenario):
    assert scenario(json.dumps({"dag": "etl", "name": "café 🔥"})).name == "café 🔥"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_configuration(project, save, encoding):
    schema = save("my sql/schéma 1.sql", "")
    text = r"""
airflow: {version: 3.10, config: {core.load_examples: False}}
env: {A: 1.50, B: yes, C: 007, D: , E: Zürich}
variables: {rate: 1.50, limits: {rows: 5, day: 2025-01-01}}
connections: {api: {conn_type: http, port: 80, password: 1234, extra: {verify: false}}}
warehouse:
  setup: my sql\schéma 1.sql
tables: {a: {ignore: yes}, b: {ignore: id}, c: {ignore: false}}
xcom_limit: 64KB
stuck_after: 5 min
"""
    read = project(on_windows(text, encoding))
    assert (read.airflow.version, read.airflow.config) == ("3.10", {"core.load_examples": "False"})
    assert read.env == {"A": "1.50", "B": "yes", "C": "007", "D": "", "E": "Zürich"}
    assert read.variables == {"rate": "1.50", "limits": '{"rows": 5, "day": "2025-01-01"}'}
    assert list(json.loads(read.connections["api"]).values()) == ["http", 80, "1234", {"verify": False}]
    assert read.warehouse.setup == {"warehouse": (schema,)}
    assert [rule.ignore for rule in read.tables.values()] == [True, ("id",), ()]
    assert (read.xcom_limit, read.stuck_after) == (65536, 300)


ALIASES = "conf: {0: &a0 x, " + ", ".join(f"{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(20)) + "}"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("dag: other", 2, "'dag' is already on line 1"),
        ("faults:\n  - drop: warehouse\n    for: 1m\n    for: 2m", 5, "'for' is already on line 4"),
        ("logical_date: 02/03/2025", 2, "expected a date"),
        ("faults: [{drop: warehouse, for: 1:30}]", 2, "'1:30' is not a duration"),
        ("faults:\n\t- drop: warehouse", 3, "tab"),
        ("name:\xa0a\nserial: true", 2, "no-break space"),
        ("# a\xa0comment\nname: a: b", 3, "put single quotes"),
        ("name: éééééééé\n\n\nserial: \x1b[0m", 5, "control character U+001B"),
        ("conf:\n  day: {{ ds }}", 3, "Put quotes"),
        ("conf: !include other.yaml", 2, "!include is not supported"),
        ("conf: &self {a: *self}", 2, "no anchor &self"),
        ("---\ndag: other", 3, "a second document"),
        pytest.param("conf: " + "[" * 100_000, 2, "limit of 50 levels", id="deep"),
        pytest.param(ALIASES, 2, "limit of 50,000 values", id="aliases"),
        pytest.param(f"conf: {{a: [{'1,' * 400_000}]}}", 2, "limit of 50,000 values", id="long", marks=slow),
    ],
)
def test_a_scenario_that_is_refused(scenario, text, line, message):
    refused = refusal(scenario, f"dag: etl\n{text}\n")
    assert refused.startswith(f"my case.yaml:{line}: ")
    assert message in refused


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("env:\n  A: 1\n  A: 2", "chaos.yaml:3: the key 'A' is already on line 2"),
        ("dags: dags\nenv: {A: café au lait}".encode("latin-1"), "chaos.yaml:2: this is not UTF-8"),
        ("- dags: dags", "expected lines of `key: value`"),
        pytest.param("#" * 2_000_000, "limit of 1 MB", id="large"),
    ],
)
def test_a_configuration_that_is_refused(project, content, message):
    assert message in refusal(project, content)


# Variables


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_variables_are_those_that_airflow_would_import(project, save, encoding):
    text = """{
\t"a": "é", "b": [1], "c": true, "d": 2, "e": null,
\t"described": {"value": "eu", "description": "As `airflow variables export` writes it"},
\t"object": {"value": 5, "unit": "kg"}
}"""
    save("my vars.json", on_windows(text, encoding))
    read = project("variables: my vars.json").variables
    assert list(read.values()) == ["é", "[1]", "true", "2", "null", "eu", '{"value": 5, "unit": "kg"}']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1, "b": 2, "a": 3}', "the key 'a' is repeated"),
        ('{"a": {"b": 1, "b": 2}}', "the key 'b' is repeated"),
        ('{"a": 1,\n"b" 2}', "line 2"),
        ('{"a": "é"}'.encode("latin-1"), "'utf-8' codec can't decode"),
        ("[1]", "one JSON object"),
        pytest.param('{"a": ' + "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(" " * 11_000_000 + "{}", "limit of 10 MB", id="large"),
    ],
)
def test_variables_that_are_refused(project, save, content, message):
    save("vars.json", content)
    refused = refusal(project, "variables: vars.json")
    assert "vars.json" in refused and message in refused


# Requirements


def test_requirements(project, save):
    save("more files/nested.txt", on_windows("theirs==1 \\\n  --hash=sha256:00\n"))
    save("requirements.txt", on_windows("Apache_Airflow[more] == 3.3.2  # café\n\n-r 'more files/nested.txt'\nlast"))
    lines = Requirements.of(project(""), "3.2.2").lines
    assert [line.split() for line in lines] == [["apache-airflow[more]"], ["theirs==1", "--hash=sha256:00"], ["last"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (on_windows("pandas\n", "utf-16"), "Save it as UTF-8"),
        pytest.param("#" * 11_000_000, "limit of 10 MB", id="large"),
    ],
)
def test_requirements_that_are_refused(project, save, content, message):
    save("requirements.txt", content)
    refused = refusal(Requirements.of, project(""), "3.2.2")
    assert "requirements.txt" in refused and message in refused


# What `init` reads


def test_init_reads_a_dag_saved_on_windows(save):
    dag = save("dags/load.py", on_windows("# café\nPostgresHook('dwh')\n"))
    assert Draft(dag.parents[1]).settings["warehouse"]["conn_ids"] == ["dwh"]


def test_init_takes_a_dump_whatever_its_rows_hold(save):
    text = "--\n-- PostgreSQL database dump\n--\nCREATE DATABASE shop;\nCREATE TABLE t (n text);\n"
    dump = save("db/shop.sql", on_windows(text + "COPY t FROM stdin;\nDear {{ name }}\n\\.\n"))
    assert Draft(dump.parents[1]).settings["warehouse"]["setup"] == ["db/shop.sql"]


# Set-up SQL

ROWS = [(1, "café"), (2, "DROP TABLE orders;"), (3, None)]
SHOP = r"""
    CREATE SCHEMA raw AUTHORIZATION "Shop Owner";
    CREATE TABLE public.orders (id serial PRIMARY KEY, note text);
    INSERT INTO orders (note) VALUES ('café'), ('DROP TABLE orders;'), (NULL);
    CREATE INDEX ON orders (note);
    CREATE VIEW raw.notes AS SELECT note FROM orders;
    ALTER TABLE orders OWNER TO "Shop Owner";
    GRANT SELECT ON orders TO shop_reader;
    ALTER DATABASE "my shop" SET search_path = raw, public;
    GRANT CONNECT ON DATABASE "my shop" TO shop_reader;
    COMMENT ON DATABASE "my shop" IS 'A shop';
"""


@pytest.fixture(scope="module")
def dump(postgres):
    """What the real program prints for a database whose owner and reader the warehouse does not have."""
    with psycopg.connect(postgres.dsn(), autocommit=True) as connection:
        connection.execute('CREATE ROLE "Shop Owner"; CREATE ROLE shop_reader')
        connection.execute('CREATE DATABASE "my shop" OWNER "Shop Owner"')
    with psycopg.connect(postgres.dsn("my shop")) as connection:
        connection.execute(SHOP)

    def dump(*options, program="pg_dump"):
        return subprocess.check_output([postgres.bin_folder / program, *options, "-d", postgres.dsn("my shop")])

    return dump


@pytest.fixture(scope="module")
def cluster(postgres):
    """A server that is not running, and the empty cluster that it starts from."""
    folders = [Path(tempfile.mkdtemp(prefix="chaos-test-", dir="/tmp")) for _ in range(2)]
    server, empty = (Postgres(postgres.bin_folder, folder) for folder in folders)
    empty.initialize()
    yield server, Mirror(empty.data)
    for folder in folders:
        shutil.rmtree(folder)


@pytest.fixture
def set_up(cluster, project, save):
    """Seeds a warehouse from one file, and returns the rows of a query on it."""
    server, empty = cluster

    async def run(loaded, query):
        try:
            await seed(server, empty, loaded)
            with psycopg.connect(server.dsn("warehouse")) as connection:
                return connection.execute(query).fetchall()
        finally:
            await server.discard()

    def set_up(content, query="SELECT * FROM orders ORDER BY id"):
        save("my sql/schéma 1.sql", content)
        return asyncio.run(run(project("warehouse: {setup: my sql/schéma 1.sql}"), query))

    return set_up


@slow
@pytest.mark.parametrize("saved", [str.encode, on_windows], ids=["as printed", "on Windows"])
@pytest.mark.parametrize(
    "options",
    [
        "",
        "--inserts",
        "--column-inserts --no-owner --no-privileges",
        "--clean",
        "--clean --if-exists",
        "--create",
        "--create --clean",
        "--create --clean --if-exists --quote-all-identifiers",
        "--schema=public",
        "--schema=public --clean",
    ],
)
def test_a_dump(set_up, dump, options, saved):
    assert set_up(saved(dump(*options.split()).decode())) == ROWS


def test_a_dump_from_a_newer_server_with_another_locale_keeps_its_settings(set_up, dump):
    text = dump("--create", "--clean", "--no-owner", "--no-privileges").decode()
    text = text.replace("SET lock_timeout = 0;", "SET transaction_timeout = 0;").replace("'C'", "'xx_XX.utf8'")
    query = "SELECT current_setting('search_path'), count(*) FROM notes"
    assert set_up(on_windows(text), query) == [("raw, public", 3)]


@slow
def test_a_dump_in_the_encoding_that_it_declares(set_up, dump):
    assert set_up(dump("--encoding=LATIN1", "--clean")) == ROWS


@slow
def test_sql_by_hand(set_up, save):
    save("my sql/rows.sql", on_windows("INSERT INTO orders VALUES (1, 'café')"))
    assert set_up(on_windows("-- schéma\nCREATE TABLE orders (id int, note text);\n\\ir rows.sql\n")) == ROWS[:1]


@slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(lambda dump: dump("--format=custom"), "pg_restore --file", id="custom"),
        pytest.param(lambda dump: dump("--format=tar"), "pg_restore --file", id="tar"),
        pytest.param(lambda dump: gzip.compress(dump()), "compressed", id="gzip"),
        pytest.param(lambda dump: on_windows(dump().decode(), "utf-16"), "Save it as UTF-8", id="utf-16"),
        pytest.param(lambda dump: dump("--roles-only", program="pg_dumpall"), "pg_dumpall", id="pg_dumpall"),
        pytest.param(lambda dump: dump() + b"DELETE FROM orders;", "empties search_path", id="appended"),
        pytest.param(lambda dump: "SELECT 'café au lait'".encode("latin-1"), "Save the file as UTF-8", id="latin-1"),
        pytest.param(lambda dump: "CREATE DATABASE warehouse;", "Remove that statement", id="database"),
        pytest.param(lambda dump: "SELECT 1;\nSELEC 2;", "1.sql:2: ERROR:  syntax error", id="typo"),
    ],
)
def test_sql_that_is_refused(set_up, dump, content, message):
    refused = refusal(set_up, content(dump))
    assert "my sql/schéma 1.sql" in refused and message in refused


@slow
def test_an_error_in_an_adapted_dump_has_the_line_of_the_users_file(set_up, dump):
    text = dump("--create", "--clean", "--no-owner", "--no-privileges")
    assert f"schéma 1.sql:{len(text.splitlines()) + 1}: ERROR" in refusal(set_up, text + b"SELEC 1;")

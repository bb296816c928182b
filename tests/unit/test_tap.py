"""The tap between real clients and a real Postgres."""

import asyncio
import contextlib
import io
import queue
import socket
import ssl
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import psycopg
import psycopg2
import pytest
import uvloop

from airflow_chaos.gate import Release
from airflow_chaos.history import Try
from airflow_chaos.stack.postgres import USER
from airflow_chaos.warehouse import commits, frames
from airflow_chaos.warehouse.tap import Tap

LOAD = Try(task="load")
DEADLINE = 20
COMMIT_POINTS = {"before_commit", "after_commit"}
SCHEMA = """
DROP SCHEMA public CASCADE; CREATE SCHEMA public;
CREATE TABLE t (n int, s text);
CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE routed (n int);
CREATE TABLE noisy (n int);
CREATE FUNCTION put(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN IF n > 0 THEN INSERT INTO t VALUES (n); END IF;
    RETURN n; END';
CREATE FUNCTION route() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM put(NEW.n); RETURN NULL; END';
CREATE TRIGGER route BEFORE INSERT ON routed FOR EACH ROW EXECUTE FUNCTION route();
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE NOTICE 'late'; RETURN NULL; END$$;
CREATE CONSTRAINT TRIGGER shout AFTER INSERT ON noisy INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION shout();
CREATE PROCEDURE plain(n int) LANGUAGE plpgsql AS 'BEGIN PERFORM put(n); END';
CREATE PROCEDURE batches() LANGUAGE plpgsql AS 'BEGIN PERFORM put(1); COMMIT; PERFORM put(2); END';
"""


def eventually(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


class Rig:
    """A tap on a loop of its own, and the gate that it reports to."""

    def __init__(self, postgres, database, direct):
        self.postgres, self.database, self.direct = postgres, database, direct
        self.points, self.release = set(), Release.PASS
        self.hits, self.events, self.contacts, self.rows_at_hits, self.crashes = [], [], [], [], []
        self.go_on = threading.Event()
        self.go_on.set()
        self.quiet = queue.Queue()
        self.loop = uvloop.new_event_loop()
        self.loop.set_exception_handler(lambda loop, context: self.crashes.append(context))
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.tap = Tap(postgres.socket, USER, self, {"secret": LOAD}.get, lambda: self.quiet.put(None))
        self.port = self.wait_for(self.tap.start())
        self.dsn = f"postgresql://anyone:secret@127.0.0.1:{self.port}/{database}"

    def wants(self, target, point, by):
        return point in self.points

    async def reached(self, hit):
        self.rows_at_hits.append((hit.point, self.rows()))
        self.hits.append(hit)
        if not self.go_on.is_set():
            await asyncio.to_thread(self.go_on.wait, DEADLINE)
        return self.release

    def contacted(self, target, by):
        self.contacts.append((target, by))

    def record(self, event):
        if event.type == "committed":
            self.events.append(event)

    def wait_for(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(DEADLINE)

    def look(self, at):
        async def on_the_loop():
            return at(self.tap)

        return self.wait_for(on_the_loop())

    def rows(self):
        return self.direct.execute("SELECT count(*) FROM t").fetchone()[0]

    def commits(self):
        self.look(Tap.flush)
        return sum(event.count for event in self.events)

    def settle(self):
        eventually(lambda: self.look(lambda tap: not tap.connected() and not tap.busy))

    def close(self):
        self.go_on.set()
        self.wait_for(self.tap.close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join(DEADLINE)
        self.loop.close()


@pytest.fixture(scope="module")
def direct(postgres):
    with psycopg.connect(postgres.dsn(), autocommit=True) as admin:
        admin.execute("CREATE DATABASE tapped")
        with psycopg.connect(postgres.dsn("tapped"), autocommit=True) as connection:
            yield connection
        admin.execute("DROP DATABASE tapped WITH (FORCE)")


@pytest.fixture
def rig(postgres, direct):
    direct.execute(SCHEMA)
    rig = Rig(postgres, "tapped", direct)
    yield rig
    rig.close()
    assert rig.crashes == []


class Wire:
    """A client that shows every byte of every reply."""

    def __init__(self, rig, tapped=True):
        self.socket = socket.socket(socket.AF_INET if tapped else socket.AF_UNIX)
        self.socket.settimeout(DEADLINE)
        self.socket.connect(("127.0.0.1", rig.port) if tapped else str(rig.postgres.socket))
        self.stream = self.socket.makefile("rb")
        self.socket.sendall(frames.startup_packet(b"\0\3\0\0user\0postgres\0database\0tapped\0\0"))
        if tapped:
            self.read(b"R")
            self.socket.sendall(frames.message(ord("p"), b"secret\0"))
        self.read()

    def read(self, until=b"ZG"):
        replies = []
        while header := self.stream.read(5):
            kind, body = header[:1], self.stream.read(int.from_bytes(header[1:]) - 4)
            # Table and process ids differ between two runs.
            replies.append((kind, {b"T": body[:3], b"A": body[4:]}.get(kind, body)))
            if kind in until:
                break
        return replies

    def talk(self, *rounds):
        replies = []
        for sent in rounds:
            self.socket.sendall(frames.query(sent) if isinstance(sent, str) else sent)
            replies += self.read()
        return replies

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stream.close()
        self.socket.close()


SYNC, FLUSH, COPY_DONE = (frames.message(kind) for kind in b"SHc")


def parse(sql, name=b""):
    return frames.message(frames.PARSE, name + b"\0" + sql.encode() + bytes(3))


def run(name=b"", limit=0):
    bind = frames.message(frames.BIND, b"\0" + name + bytes(7))
    return bind + frames.message(frames.DESCRIBE, b"P\0") + frames.message(frames.EXECUTE, struct.pack("!xI", limit))


def batch(*statements):
    return b"".join(parse(sql) + run() for sql in statements) + SYNC


def data(text):
    return frames.message(ord("d"), text)


INSERT = "INSERT INTO t VALUES (1)"
CLASH = "INSERT INTO once VALUES (1), (1)"

# Statements sent one at a time, in either protocol, and how many commits that wrote they make.
STATEMENTS = {
    "autocommit": ([INSERT, INSERT, INSERT], 3),
    "reads": (["SELECT 1", "SELECT 2", "SELECT put(0)", "SHOW timezone", "", "-- nothing"], 0),
    "no rows": (["UPDATE t SET n = 1", "BEGIN", "DELETE FROM t", "COMMIT"], 0),
    "rows, then none": ([INSERT, "DELETE FROM t", "DELETE FROM t", "DELETE FROM t"], 2),
    "function": (["SELECT put(0)", "SELECT put(1)", "SELECT put(0)", "BEGIN", "SELECT put(1)", "COMMIT"], 2),
    "cte": (["WITH new AS (INSERT INTO t VALUES (1) RETURNING n) SELECT * FROM new"], 1),
    "trigger": (["INSERT INTO routed VALUES (1)", "INSERT INTO routed VALUES (2)"], 2),
    "ddl": (["CREATE TABLE IF NOT EXISTS u ()", "CREATE TABLE IF NOT EXISTS u ()"], 1),
    "spellings": (["begin", INSERT, "/* a /* b */ ; */ End -- c", "START TRANSACTION", INSERT, "commit work;"], 2),
    "chain": (["BEGIN", INSERT, "COMMIT AND CHAIN", INSERT, "ROLLBACK AND CHAIN", "SELECT 1", "COMMIT"], 1),
    "rollback": (["BEGIN", INSERT, "ROLLBACK", "COMMIT"], 0),
    "failed": (["BEGIN", INSERT, "SELECT 1/0", "COMMIT", "INSERT INTO t VALUES (1/0)"], 0),
    "savepoint": (["BEGIN", INSERT, "SAVEPOINT a", "SELECT 1/0", "ROLLBACK TO a", "COMMIT"], 1),
    "deferred": ([CLASH, "BEGIN", CLASH, "COMMIT", "BEGIN", CLASH, "COMMIT AND CHAIN", INSERT], 1),
    "late notice": (["INSERT INTO noisy VALUES (1)", "BEGIN", "INSERT INTO noisy VALUES (1)", "COMMIT"], 2),
    "call": (["CALL plain(0)", "CALL public.plain(1)", "BEGIN", "CALL plain(1)", "COMMIT", "CALL missing(1"], 2),
    "call that commits": (["CALL batches()", "BEGIN", "CALL batches()", "COMMIT"], 1),
    "do": (["DO 'BEGIN PERFORM put(0); END'", "DO $$BEGIN PERFORM put(1); RAISE NOTICE 'é'; END$$"], 1),
    "do that commits": (["DO $x$BEGIN PERFORM put(1); COMMIT; PERFORM 1/0; END$x$"], 1),
    "outside a block": (["VACUUM t", "CREATE INDEX CONCURRENTLY ON t (n)", "DISCARD ALL"], 1),
    "inside a block": (["LOCK t", "SET LOCAL work_mem = 999", "SAVEPOINT a", "DECLARE c CURSOR FOR SELECT 1"], 0),
    "isolation": (["BEGIN", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", INSERT, "COMMIT"], 1),
    "positions": (["SELECT 'é', nope", "INSERT INTO t VALUES (", "SELECT 'open", "SELECT 1 /* open"], 0),
    "listen": (["LISTEN a", "NOTIFY a", "SELECT pg_notify('a', 'b')"], 0),
    "settings": (["SELECT set_config('application_name', 'x', false)", "SET timezone = 'CET'"], 0),
    "copy out": ([INSERT, "COPY t TO STDOUT", "COPY (SELECT put(1)) TO STDOUT"], 2),
    "large result": (["INSERT INTO t SELECT generate_series(1, 20000) RETURNING n"], 1),
    "prepared in sql": ([f"PREPARE p AS {INSERT}", "EXECUTE p", "SELECT name FROM pg_prepared_statements"], 1),
    "atomic body": (["CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; SELECT 2; END"], 1),
}
CONVERSATIONS = {
    **{f"{name}, simple": case for name, case in STATEMENTS.items()},
    **{f"{name}, extended": ([batch(sql) for sql in sent], count) for name, (sent, count) in STATEMENTS.items()},
    "several in a query": ([f"{INSERT}; SELECT ';'", "SELECT 1; SELECT put(0)", f"{INSERT}; SELECT 1/0"], 1),
    "several, refused": ([f"{INSERT}; {CLASH}", f"{INSERT}; VACUUM", f"{INSERT}; SELEC"], 0),
    "script": ([f"BEGIN; {INSERT}; COMMIT", "BEGIN; SELECT count(*) FROM t; COMMIT", f"BEGIN; {INSERT}; ABORT"], 1),
    "script ends a block": (["BEGIN", "SELECT put(1)", "SELECT 1; COMMIT", "BEGIN", "SELECT put(0)", "END; END"], 1),
    "script opens a block": ([f"BEGIN; {INSERT}; COMMIT; BEGIN; {INSERT}", "COMMIT", f"{INSERT}; BEGIN", "END"], 3),
    "script fails late": ([f"{INSERT}; COMMIT; SELECT 1/0"], 1),
    "backslashes": (["SET standard_conforming_strings = off", r"INSERT INTO t VALUES (1, 'a\'; ROLLBACK; --')"], 1),
    "latin-1": (["SET client_encoding = LATIN1", frames.message(ord("Q"), b"INSERT INTO t VALUES (1, '\xe9')\0")], 1),
    "pipeline": ([batch(INSERT, "SELECT 1", INSERT), batch(INSERT, "SELECT 1/0", INSERT)], 1),
    "pipelined blocks": ([batch("BEGIN", INSERT, "COMMIT", "BEGIN", "SELECT put(1)", "COMMIT", INSERT)], 3),
    "pipeline, failed block": ([batch("BEGIN", INSERT, "SELECT 1/0", "COMMIT"), "COMMIT"], 0),
    "pipeline, refused": ([batch("BEGIN", CLASH, "COMMIT", INSERT), batch(INSERT)], 1),
    "syncs in a row": ([batch(INSERT) + batch("SELECT put(1)") + frames.query(INSERT), b"", b""], 3),
    "named": ([parse("SELECT put(1)", b"a") + SYNC, run(b"a") + SYNC, run(b"a") + run(b"a") + SYNC], 2),
    "unnamed is kept": ([batch("SELECT put(1)"), run() + SYNC, batch("CALL plain(1)"), run() + SYNC], 4),
    "row limit": ([batch(f"{INSERT} RETURNING n"), run(limit=1) + SYNC], 2),
    "copy": (["COPY t (n) FROM STDIN", data(b"1\n2\n") + data(b"3\n") + COPY_DONE], 1),
    "copy, extended": ([batch("COPY t (n) FROM STDIN"), data(b"1\n2\n") + COPY_DONE + SYNC], 1),
    "copy, empty": (["COPY t (n) FROM STDIN", COPY_DONE], 0),
    "copy, bad row": (["COPY t (n) FROM STDIN", data(b"x\n") + data(b"1\n" * 900_000) + COPY_DONE, INSERT], 1),
    "copy, given up": (["COPY t (n) FROM STDIN", data(b"1\n") + frames.message(ord("f"), b"no\0")], 0),
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_replies_are_unchanged_and_commits_are_numbered_alike(rig, name):
    rounds, count = CONVERSATIONS[name]
    with Wire(rig, tapped=False) as wire:
        expected = wire.talk(*rounds), rig.rows()
    for points in ([], ["after_commit"], ["before_commit", "after_commit"]):
        rig.direct.execute(SCHEMA)
        rig.points, rig.hits, rig.events = {*points, "mid_copy"}, [], []
        with Wire(rig) as wire:
            assert (wire.talk(*rounds), rig.rows()) == expected
        assert [hit.point for hit in rig.hits if hit.point != "mid_copy"] == points * count
        assert rig.commits() == count


def with_psycopg2(dsn, sql, autocommit):
    with contextlib.closing(psycopg2.connect(dsn)) as connection:
        connection.autocommit = autocommit
        connection.cursor().execute(sql)
        connection.commit()


def with_psycopg3(dsn, sql, autocommit):
    with psycopg.connect(dsn, autocommit=autocommit) as connection:
        connection.execute(sql, prepare=True)


def with_asyncpg(dsn, sql, autocommit):
    async def work():
        connection = await asyncpg.connect(dsn)
        try:
            async with contextlib.nullcontext() if autocommit else connection.transaction():
                await connection.fetchval(sql)
        finally:
            connection.terminate()

    asyncio.run(work())


LOST = (psycopg.OperationalError, psycopg2.Error, asyncpg.PostgresConnectionError, asyncpg.InterfaceError)


@pytest.mark.parametrize("client", [with_psycopg2, with_psycopg3, with_asyncpg])
@pytest.mark.parametrize("autocommit", [True, False])
@pytest.mark.parametrize(("point", "rows"), [("before_commit", 0), ("after_commit", 1)])
def test_a_cut_falls_on_the_right_side_of_the_commit(rig, client, autocommit, point, rows):
    rig.points, rig.release = {point}, Release.CLOSE
    client(rig.dsn, "SELECT put(0)", autocommit)
    for sql in (INSERT, "SELECT put(1)"):
        rig.direct.execute("DELETE FROM t")
        with pytest.raises(LOST):
            client(rig.dsn, sql, autocommit)
        rig.settle()
        assert rig.rows() == rows
        assert rig.hits[-1].statement == sql
    assert rig.rows_at_hits == [(point, rows)] * 2
    assert rig.commits() == 2 * rows


def test_psql(rig):
    rig.points = {"mid_copy", *COMMIT_POINTS}
    script = f"{INSERT};\nCOPY t (n) FROM STDIN;\n1\n2\n\\.\nSELECT count(*) FROM t;"
    psql = [rig.postgres.bin_folder / "psql", "-XAt", rig.dsn]
    done = subprocess.run(psql, input=script, capture_output=True, text=True, timeout=DEADLINE)
    assert done.stdout == "INSERT 0 1\nCOPY 2\n3\n"
    assert [rows for _, rows in rig.rows_at_hits] == [0, 1, 1, 1, 3]
    rig.settle()
    assert [event.copies for event in rig.events] == [0, 1]


@pytest.mark.parametrize("sent", [f"{INSERT} RETURNING n", batch(INSERT, "SELECT 1"), f"BEGIN; {INSERT}; COMMIT"])
def test_after_commit_lets_no_reply_through(rig, sent):
    rig.points, rig.release = {"after_commit"}, Release.CLOSE
    with Wire(rig) as wire:
        assert wire.talk(sent) == []
    assert rig.rows() == 1


def test_a_large_result_flows_but_its_tag_is_withheld(rig):
    rig.points, rig.release = {"after_commit"}, Release.CLOSE
    with Wire(rig) as wire:
        replies = wire.talk("INSERT INTO t SELECT generate_series(1, 50000) RETURNING n")
    assert {kind for kind, _ in replies} == {b"T", b"D"}


def test_nothing_pipelined_passes_a_cut(rig):
    rig.points, rig.release = {"after_commit"}, Release.CLOSE
    with Wire(rig) as wire:
        wire.talk(batch(INSERT) * 3)
    rig.settle()
    assert rig.rows() == 1


def test_a_flush_is_answered_before_the_sync(rig):
    rig.points = COMMIT_POINTS
    with Wire(rig) as wire:
        wire.socket.sendall(parse(INSERT) + run() + FLUSH)
        assert wire.read(b"C")[-1] == (b"C", b"INSERT 0 1\0")
        assert wire.talk(SYNC) == [(b"Z", b"I")]
    assert rig.rows_at_hits == [("before_commit", 0), ("after_commit", 1)]


@pytest.mark.parametrize("autocommit", [True, False])
def test_executemany_is_one_commit_with_its_sql(rig, autocommit):
    rig.points = COMMIT_POINTS
    with psycopg.connect(rig.dsn, autocommit=autocommit) as connection:
        for _ in range(2):
            connection.cursor().executemany("INSERT INTO t VALUES (%s, %s)", [(1, "x" * 2000)] * 1000)
            connection.commit()
    assert [rows for _, rows in rig.rows_at_hits] == [0, 1000, 1000, 2000]
    assert {hit.statement for hit in rig.hits} == {"INSERT INTO t VALUES ($1, $2)"}


@pytest.mark.parametrize("sql", ["CALL batches()", f"BEGIN; {INSERT}; COMMIT; {INSERT}"])
def test_commits_inside_a_message_are_cut_around_it(rig, sql):
    rig.points = COMMIT_POINTS
    with_psycopg2(rig.dsn, sql, autocommit=True)
    assert rig.rows_at_hits == [("before_commit", 0), ("after_commit", 2)]
    assert all("inside one message" in hit.note for hit in rig.hits)
    assert [event.inside_message for event in rig.events] == [True]


def test_a_hit_holds_every_statement_of_its_transaction(rig):
    rig.points = {"before_commit"}
    with Wire(rig) as wire:
        wire.talk("BEGIN", *(f"INSERT INTO t VALUES ({n})" for n in range(300)), "DELETE FROM once", "COMMIT")
    [hit] = rig.hits
    assert "VALUES (7)" in hit.statement
    assert "DELETE FROM once" in hit.statement
    assert hit.recent[-2:] == ("DELETE FROM once", "COMMIT")


def test_like_commits_make_one_event_across_connections(rig):
    with Wire(rig) as one, Wire(rig) as other:
        for n in range(50):
            one.talk(f"INSERT INTO t VALUES ({n}, 'it''s {n}')")
            other.talk(f"INSERT INTO t VALUES (-{n}, NULL), (2, 'b')")
        one.talk("BEGIN", "DELETE FROM t", INSERT, INSERT, "COMMIT")
    rig.settle()
    assert [(event.of, event.statements, event.count) for event in rig.events] == [
        (LOAD, ("INSERT INTO t VALUES (0, 'it''s 0')",), 100),
        (LOAD, ("DELETE FROM t", INSERT), 1),
    ]


def test_a_long_loop_of_alternating_commits_makes_few_events(rig, monkeypatch):
    monkeypatch.setattr(commits, "MOST_IN_ORDER", 4)
    rig.points = {"after_commit"}  # as when a fault waits for a late statement
    with Wire(rig) as wire:
        wire.talk(*[INSERT, "DELETE FROM t"] * 50, "INSERT INTO once VALUES (1)", INSERT)
    rig.settle()
    assert [event.count for event in rig.events] == [1, 1, 1, 1, 48, 48, 1, 1]
    assert rig.events[-2].statements == ("INSERT INTO once VALUES (1)",)


def test_a_transaction_keeps_a_bounded_number_of_statements(rig, monkeypatch):
    monkeypatch.setattr(commits, "MOST_SHAPES", 3)
    with Wire(rig) as wire:
        wire.talk("BEGIN", INSERT, *(f"SELECT 1 AS c{n}" for n in range(9)), "COMMIT")
    assert rig.commits() == 1
    assert len(rig.events[0].statements) == 3


def test_large_objects_count_as_writes(rig):
    with contextlib.closing(psycopg2.connect(rig.dsn)) as connection:
        connection.lobject(mode="wb").write(b"x")
        connection.commit()
    assert rig.commits() == 1


def test_mid_copy_cuts_inside_a_single_message(rig):
    rig.points, rig.release = {"mid_copy"}, Release.MUTE
    progress = "SELECT bytes_processed FROM pg_stat_progress_copy"
    with Wire(rig) as wire:
        wire.talk("COPY t (n) FROM STDIN")
        wire.socket.sendall(data(b"1\n" * 10) + COPY_DONE)
        eventually(lambda: rig.direct.execute(progress).fetchall() == [(10,)] and rig.hits)
    rig.settle()
    assert (rig.rows(), len(rig.hits)) == (0, 1)


def test_a_large_copy_is_hit_once_and_arrives_whole(rig):
    rig.points = {"mid_copy"}
    with contextlib.closing(psycopg2.connect(rig.dsn)) as connection:
        connection.cursor().copy_expert("COPY t FROM STDIN", io.StringIO(f"1\t{'x' * 997}\n" * 10_000))
        connection.commit()
    assert (rig.rows(), len(rig.hits)) == (10_000, 1)


@pytest.mark.parametrize("still_held", [True, False])
@pytest.mark.parametrize("closer", ["client", "server"])
def test_either_side_closing_is_noticed_while_held_or_muted(rig, still_held, closer):
    rig.points, rig.release = {"before_commit"}, Release.MUTE
    if still_held:
        rig.go_on.clear()
    with Wire(rig) as wire:
        [(_, row)] = [reply for reply in wire.talk("SELECT pg_backend_pid()") if reply[0] == b"D"]
        wire.socket.sendall(frames.query(INSERT))
        eventually(lambda: rig.hits)
        assert rig.look(lambda tap: (tap.connected(), tap.busy)) == ({LOAD}, False)
        if closer == "server":
            rig.direct.execute("SELECT pg_terminate_backend(%s)", [int(row[6:])])
            assert wire.read() == []
    rig.quiet.get(timeout=DEADLINE)
    assert rig.look(lambda tap: (tap.connected(), tap.busy)) == (set(), False)
    assert rig.rows() == 0


def test_a_statement_outlives_its_client(rig):
    rig.direct.execute("SELECT pg_advisory_lock(1)")
    with Wire(rig) as wire:
        assert not rig.look(lambda tap: tap.busy)
        wire.socket.sendall(frames.query("SELECT pg_advisory_xact_lock(1), put(1)"))
    eventually(lambda: not rig.look(Tap.connected))
    assert rig.look(lambda tap: tap.busy)
    rig.direct.execute("SELECT pg_advisory_unlock(1)")
    rig.quiet.get(timeout=DEADLINE)
    assert not rig.look(lambda tap: tap.busy)
    assert (rig.rows(), len(rig.events)) == (1, 1)


def test_a_client_that_does_not_read_holds_postgres_back(rig):
    blocked = "SELECT FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"
    with Wire(rig) as wire:
        wire.socket.sendall(frames.query("SELECT put(1), repeat('x', 100000) FROM generate_series(1, 400)"))
        eventually(lambda: rig.direct.execute(blocked).rowcount)
        assert rig.rows() == 0
        assert len(wire.read()) == 403


def test_cancel(rig):
    sleeping = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with psycopg.connect(rig.dsn, autocommit=True) as connection, ThreadPoolExecutor(1) as pool:
        asleep = pool.submit(connection.execute, "SELECT pg_sleep(%s)", [DEADLINE])
        eventually(lambda: rig.direct.execute(sleeping).rowcount)
        connection.cancel_safe()
        assert isinstance(asleep.exception(DEADLINE), psycopg.errors.QueryCanceled)


def test_logging_in(rig):
    options = "-c work_mem=77MB -c airflow_chaos_guard=on"
    with psycopg.connect(rig.dsn, options=options, application_name="etl", sslmode="prefer") as connection:
        seen = connection.execute("SELECT user, current_setting('work_mem'), current_setting('application_name')")
        assert seen.fetchone() == (USER, "77MB", "etl")
    with pytest.raises(psycopg.OperationalError, match="gave this password to no task"):
        psycopg.connect(rig.dsn, password="other")
    with pytest.raises(psycopg.OperationalError, match='database "absent" does not exist'):
        psycopg.connect(rig.dsn, dbname="absent")
    assert rig.contacts == [("warehouse", LOAD)] * 2


def test_a_cut_at_connect(rig):
    rig.points, rig.release = {"connect"}, Release.CLOSE
    with pytest.raises(psycopg.OperationalError, match="closed the connection"):
        psycopg.connect(rig.dsn)
    assert [(hit.point, hit.by) for hit in rig.hits] == [("connect", LOAD)]


def test_a_direct_tls_hello_is_closed(rig):
    with socket.create_connection(("127.0.0.1", rig.port), DEADLINE) as plain, pytest.raises(ssl.SSLEOFError):
        ssl.create_default_context().wrap_socket(plain, server_hostname="localhost")


def test_the_client_is_closed_when_postgres_is_down(rig, tmp_path):
    tap = Tap(tmp_path / "absent", USER, rig, lambda password: LOAD, lambda: None)
    with pytest.raises(psycopg.OperationalError, match="closed the connection"):
        psycopg.connect(rig.dsn, port=rig.wait_for(tap.start()))
    rig.wait_for(tap.close())

"""What attach refuses, how it logs in, and how it treats a warehouse. A small server stands in for Airflow's API."""

import asyncio
import json
import shutil
import ssl
import subprocess
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest
from support.command import chaos, write_files

from airflow_chaos.errors import InputError, StackError
from airflow_chaos.scenario.attach import AttachSettings
from airflow_chaos.scenario.loading import load_project
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.stack.attach.api import RemoteApi
from airflow_chaos.stack.attach.commands import run_user_command
from airflow_chaos.stack.attach.healing import heal_leftovers
from airflow_chaos.stack.attach.limits import refusals
from airflow_chaos.stack.attach.notes import CommandNote, Notes, Page, RunNote, claim, read_notes
from airflow_chaos.stack.attach.target import find_target
from airflow_chaos.stack.attach.warehouse import RemoteLane, RemoteWarehouse, Workbench
from airflow_chaos.warehouse.baseline import learn
from airflow_chaos.warehouse.catalog import connect
from airflow_chaos.warehouse.snapshot import RunFacts

SECRET = "correct-horse-battery"


class Api(BaseHTTPRequestHandler):
    """It accepts only `server.token`, and quotes what it was given when it refuses."""

    def do_GET(self):
        self.server.asked.append(self.path)
        given = self.headers["Authorization"]
        if self.path == "/api/v2/version" or given == f"Bearer {self.server.token}":
            return self.reply(200, {"version": "3.4.1", "content": [{"event": "refused"}]})
        return self.reply(401, {"detail": f"{given.split()[-1]} has expired"})

    def do_POST(self):
        login = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if login["password"] == self.server.password:
            return self.reply(201, {"access_token": self.server.token})
        return self.reply(401, {"detail": f"{login['password']} is wrong"})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    for name, value in {"AIRFLOW_CHAOS_CACHE": tmp_path / "cache", "NAME": "ada", "SECRET": SECRET}.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as served:
        served.asked, served.token, served.password = [], "first-token", SECRET
        served.host = f"127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


def project_with(folder, server, top=(), **attach):
    given = {"url": f"http://{server.host}", "may_disrupt": server.host, "token_env": "SECRET"} | attach
    write_files(folder, {"chaos.yaml": json.dumps({"deployment": "attach", "attach": given, **dict(top)})})
    return load_project(None, folder)


@pytest.mark.parametrize("consent", [None, True, "another.example.com"])
def test_nothing_is_asked_of_a_target_until_it_is_named_as_one_to_disrupt(tmp_path, server, consent):
    with pytest.raises(InputError, match=f"add `may_disrupt: {server.host}`"):
        find_target(project_with(tmp_path, server, may_disrupt=consent), print)
    assert server.asked == []


@pytest.mark.parametrize("command", [["explore", "--all"], ["up"], ["plan"], ["run", "--airflow", "3.1"]])
def test_commands_that_need_a_stack_of_their_own_are_refused(tmp_path, server, command):
    project_with(write_files(tmp_path, {"scenarios/one.yaml": "dag: orders"}), server)
    done = chaos(*command, cwd=tmp_path)
    assert (done.code, "attach" in done.text, server.asked) == (2, True, []), done.text


def test_a_scenario_that_needs_a_tap_is_refused_with_its_line_before_any_dag_is_looked_at(tmp_path, server):
    scenario = "dag: orders\nfaults:\n  - restart: warehouse\n    at: {point: after_commit}\n"
    project_with(write_files(tmp_path, {"scenarios/one.yaml": scenario}), server)
    done = chaos("run", cwd=tmp_path)
    assert (done.code, server.asked) == (2, ["/api/v2/version"]), done.text
    assert "one.yaml:4" in done.text and "no tap" in done.text and "attach.commands.warehouse.restart" in done.text


@pytest.mark.parametrize(
    ("scenario", "reason"),
    [
        ({"faults": [{"drop": "warehouse", "at": {"task": "load[2]", "after": "3s"}}, {"clear": "run"}]}, None),
        ({"faults": [{"drop": "warehouse", "at": {"try": 2}}]}, "takes only `task` and `after`, not 'try'"),
        ({"faults": [{"drop": "metadata-db"}]}, "no proxy in front of 'metadata-db'"),
        ({"faults": [{"kill": "task"}]}, "needs the agent"),
        ({"faults": [{"overlap": "run"}]}, "needs the agent"),
        ({"faults": [{"restart": "scheduler", "for": "1m"}]}, "is one command"),
        ({"expect": {"tables": {"orders": {"rows": 1}}}}, "no DSN"),
        ({"expect": {"tasks": {"load": {"callbacks": {"retry": 0}}}}}, "does not show callbacks"),
        ({"expect": {"tasks": {"load": {"waits": ["5m"]}}}}, "before 3.4"),
        ({"expect": {"tasks": {"load": {"states": ["deferred"]}}}}, "keeps no record"),
    ],
)
def test_what_attach_cannot_do_is_named(scenario, reason):
    settings = AttachSettings(
        url="http://localhost",
        token_env="SECRET",
        toxiproxy={"url": "http://localhost", "proxies": {"warehouse": "pg"}},
        commands={"scheduler": {"restart": "true"}},
    )
    found = list(refusals(Scenario.model_validate({"name": "it", "dag": "orders", **scenario}), settings, (3, 1)))
    assert [reason in str(mistake) for mistake in found] == ([True] if reason else [])


@pytest.mark.parametrize(
    ("attach", "message"),
    [
        ({"url": f"https://ada:{SECRET}@localhost"}, "no user name or password"),
        ({"token_env": SECRET}, "not its value"),
        ({"token_env": None}, "one way to log in"),
        ({"commands": {"scheduler": {"pause": "true"}}}, "never ends by itself"),
        ({"commands": {"scheduler": {"restart": "true && true"}}}, "no shell"),
        ({"top": {"outputs": ["exports"]}}, "sees no requests, files"),
    ],
)
def test_a_mistake_in_the_settings_is_named_and_no_secret_is_quoted(tmp_path, server, attach, message):
    with pytest.raises(InputError, match=message) as raised:
        project_with(tmp_path, server, **attach)
    assert SECRET not in str(raised.value)


def ask_twice(project, between):
    async def ask():
        api = RemoteApi(project.attach, 3, project.root, secrets)
        async with api.http:
            await api.get("/dags")
            between()
            assert await api.log("orders", "chaos__1", "load", -1, 1) == '{"event": "refused"}'

    secrets = []
    asyncio.run(ask())
    return secrets


@pytest.mark.parametrize("login", [{"username_env": "NAME", "password_env": "SECRET"}, {"token_command": "cat token"}])
def test_an_expired_token_is_renewed_and_each_is_kept_secret(tmp_path, server, login):
    def issue(token):
        server.token = token
        (tmp_path / "token").write_text(f"{token}\n")

    issue("first-token")
    secrets = ask_twice(project_with(tmp_path, server, token_env=None, **login), lambda: issue("second-token"))
    assert {"first-token", "second-token"} <= set(secrets)


@pytest.mark.parametrize("login", [{}, {"token_env": None, "username_env": "NAME", "password_env": "SECRET"}])
def test_a_refused_login_names_its_variable_and_not_its_value(tmp_path, server, login):
    server.password = "another"
    with pytest.raises(StackError, match=r"Check .*SECRET") as raised:
        ask_twice(project_with(tmp_path, server, **login), print)
    assert SECRET not in str(raised.value)


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes the certificate")
def test_a_private_ca_is_trusted_only_when_it_is_named(tmp_path, server):
    making = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test -addext"
    subprocess.run(["openssl", *making.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = f"https://{server.host}"
    with pytest.raises(StackError, match=r"set `attach\.ca_file`"):
        find_target(project_with(tmp_path, server, url=url), print)
    assert find_target(project_with(tmp_path, server, url=url, ca_file="ca.pem"), print).airflow_version == "3.4.1"


def test_a_command_gets_its_words_as_they_are_and_its_failure_hides_secrets(tmp_path):
    echo = [sys.executable, "-c", "import sys; print(sys.argv[1])", "$HOME; *"]
    assert asyncio.run(run_user_command(echo, tmp_path, [])) == "$HOME; *\n"
    failing = [sys.executable, "-c", "import os, sys; sys.exit('denied to ' + os.environ['SECRET'])"]
    with pytest.raises(StackError, match=r"status 1\.\ndenied to \*\*\*$"):
        asyncio.run(run_user_command(failing, tmp_path, [SECRET]))


def test_faults_are_healed_with_no_login_and_what_is_not_undone_stays_noted(tmp_path, server, monkeypatch):
    settings, run = project_with(tmp_path, server).attach, RunNote(dag="orders", run_id="chaos__1")
    with claim(settings.url) as path:
        notes = Notes(path, Page(root=tmp_path, settings=settings, major=3))
        notes.add(run)
        notes.add(CommandNote(target="scheduler", heal=("touch", "healed")))
    monkeypatch.delenv("SECRET")
    with pytest.raises(StackError, match=r"(?s)NOT back as it was found.*SECRET, which is empty"):
        asyncio.run(heal_leftovers(tmp_path, None, print))  # chaos.yaml may no longer name this target
    assert ((tmp_path / "healed").exists(), read_notes(path).page.notes) == (True, (run,))


@pytest.fixture
def theirs(tmp_path, server, postgres, new_database, monkeypatch):
    """A lane, and a session that stands in for tasks. The reader may not even make a temporary table."""
    database = new_database()
    with psycopg.connect(postgres.dsn(database), autocommit=True) as session:
        session.execute(f"CREATE ROLE {database} LOGIN IN ROLE pg_read_all_data")
        session.execute(f"REVOKE TEMPORARY ON DATABASE {database} FROM PUBLIC")
        session.execute("CREATE TABLE orders (id serial, n int); CREATE TABLE clicks (n int); CREATE TABLE log (n int)")
        monkeypatch.setenv("READER", f"{postgres.dsn(database)} user={database}")
        monkeypatch.setenv("WRITER", postgres.dsn(database))
        warehouse = {"dsn_env": "READER", "reset_dsn_env": "WRITER", "reset": "reset.sql", "compare": ["orders", "l*"]}
        project = project_with(write_files(tmp_path, {"reset.sql": "TRUNCATE orders"}), server, warehouse=warehouse)
        yield RemoteLane(tmp_path, RemoteWarehouse(project.attach.warehouse, project), Workbench(postgres)), session


def test_rows_are_compared_without_writing_to_the_warehouse(tmp_path, theirs):
    lane, session = theirs
    facts = RunFacts(began=datetime.now(UTC), ended=datetime.now(UTC), aliases={})

    def load(last):
        lane.reset()
        session.execute("INSERT INTO orders (n) VALUES (1), (2), (%s)", [last])
        session.execute("INSERT INTO clicks VALUES (1)")

    clean = [load(3) or lane.snapshot("warehouse", tmp_path / name, facts) for name in "ab"]
    baseline = learn(lane.workbench.dsn, lane.seed, *clean, {})
    found = [load(last) or lane.compare(baseline, facts) for last in (3, 2)]
    assert [(it.table, it.duplicated + it.missing + it.changed > 0) for (it,) in found] == [
        ("orders", False),
        ("orders", True),
    ]


def test_even_a_superusers_dsn_is_used_read_only(tmp_path, server, theirs):
    project = project_with(tmp_path, server, warehouse={"dsn_env": "WRITER"})
    dsn = RemoteWarehouse(project.attach.warehouse, project).dsn("warehouse")
    with connect(dsn) as connection, pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        connection.execute("CREATE TABLE pg_temp.scratch ()")


def test_a_reset_that_leaves_rows_behind_is_refused(theirs):
    lane, session = theirs
    lane.reset()
    session.execute("INSERT INTO log VALUES (1)")
    with pytest.raises(InputError, match="left 0 rows in log at first, and 1 now"):
        lane.reset()


def test_reset_sql_in_another_encoding_is_named(theirs, tmp_path):
    (tmp_path / "reset.sql").write_text("TRUNCATE orders -- café", encoding="latin-1")
    with pytest.raises(InputError, match=r"reset\.sql is not UTF-8"):
        theirs[0].reset()

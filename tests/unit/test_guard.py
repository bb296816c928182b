"""Each test runs clients in a guarded process, against servers that it starts on loopback."""

import asyncio
import json
import os
import shutil
import socket
import socketserver
import struct
import subprocess
import sys
import tempfile
import textwrap
import threading
from pathlib import Path

import pytest

from airflow_chaos import agent
from airflow_chaos.agent import guard
from airflow_chaos.agent.guard.postgres_programs import parse_conninfo
from airflow_chaos.stack.postgres import Postgres
from airflow_chaos.stack.programs import find_postgres

PRELUDE = """
import asyncio, os, socket, subprocess, sys
from airflow_chaos_agent import guard
os.environ.update(guard.environment())

def fails(call, text):
    try:
        call()
    except Exception as error:
        assert text in str(error), repr(error)
        return error
    raise AssertionError("it connected")

def sh(command, **options):
    done = subprocess.run(command, shell=isinstance(command, str), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout
"""


def decoy(line, seen):
    seen.append("connection")


def warehouse(line, seen):
    """Notes a Postgres client's startup parameters and password, and turns it away."""
    while len(startup := line.rfile.read(struct.unpack("!I", line.rfile.read(4))[0] - 4)) == 4:
        line.wfile.write(b"N")
    words = startup[4:].decode().split("\0")
    line.wfile.write(b"R" + struct.pack("!II", 8, 3))
    password = line.rfile.read(struct.unpack("!xI", line.rfile.read(5))[0] - 4)
    seen.append({**dict(zip(words[::2], words[1::2], strict=False)), "password": password[:-1].decode()})
    error = b"SFATAL\0C28000\0Mthe warehouse\0\0"
    line.wfile.write(b"E" + struct.pack("!I", len(error) + 4) + error)


def service(line, seen):
    head = list(iter(lambda: line.rfile.readline().decode().strip(), ""))
    seen.append(head[:2])
    moved = head[1].partition("/moved/")[2].partition(" ")[0]
    status = f"302 Found\r\nLocation: http://{moved}/" if moved else "200 OK"
    line.wfile.write(f"HTTP/1.1 {status}\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok".encode())


def harness(line, seen):
    question = json.loads(line.rfile.readline())
    seen.append((question["op"], question.get("target") or question["address"]))
    line.wfile.write(b"{}\n")


@pytest.fixture
def serve():
    servers = []

    def start(talk, path=None):
        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                talk(self, self.server.seen)

        kind = socketserver.UnixStreamServer if path else socketserver.TCPServer
        server = kind(str(path) if path else ("127.0.0.1", 0), Handler)
        server.seen, server.port = [], server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(Path(agent.__file__).parent, folder / "airflow_chaos_agent")
    (folder / "sitecustomize.py").write_text("from airflow_chaos_agent import guard\nguard.install()\nguard.install()")
    guard.write_shims(folder / "shims", Path(sys.executable), find_postgres(print))
    return folder


@pytest.fixture
def lane(serve, site):
    class Lane:
        folder = Path(tempfile.mkdtemp(dir="/tmp"))  # short enough for a socket's path
        harness, decoy = serve(harness, folder / "channel"), serve(decoy)
        warehouse, service = serve(warehouse), serve(service)

        def run(self, code, env=(), **routes):
            targets = {
                "warehouse": {"port": self.warehouse.port, "password": "try-1"},
                "billing": {"port": self.service.port, "password": "try-2"},
            }
            aliases = {"db.invalid:5432": "warehouse", "api.invalid": "billing"}
            env = {
                "PATH": f"{site / 'shims'}:{os.environ['PATH']}",
                "PYTHONPATH": str(site),
                "HOME": str(self.folder),
                "AIRFLOW_CHAOS_CHANNEL": str(self.folder / "channel"),
                "AIRFLOW_CHAOS_TOKEN": self.folder.name,
                "AIRFLOW_CHAOS_ROUTES": json.dumps({"targets": targets, "aliases": aliases, **routes}),
                **dict(env),
            }
            ports = f"DECOY, WAREHOUSE = {self.decoy.port}, {self.warehouse.port}\n"
            command = [sys.executable, "-c", PRELUDE + ports + textwrap.dedent(code)]
            env = {name: value for name, value in env.items() if value is not None}
            done = subprocess.run(command, env=env, cwd=self.folder, capture_output=True, text=True, timeout=120)
            assert done.returncode == 0, done.stderr
            assert self.decoy.seen == []

    yield Lane()
    shutil.rmtree(Lane.folder)


@pytest.fixture(scope="module")
def real_postgres():
    folder = Path(tempfile.mkdtemp(prefix="chaos-test-", dir="/tmp"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        server = Postgres(find_postgres(print), folder, free.getsockname()[1])
    server.initialize()
    (server.data / "pg_hba.conf").write_text("local all all trust\nhost all all 127.0.0.1/32 trust\n")
    asyncio.run(server.start())
    yield server
    asyncio.run(server.discard())
    shutil.rmtree(folder)


def test_python_clients_are_refused_by_address(lane):
    lane.run("""
        import smtplib, urllib.request, httpx, requests, asyncpg, pg8000, uvloop
        for host, port in [("127.0.0.1", DECOY), ("prod.invalid", 25)]:
            text = f"refused a connection to {host}:{port}"
            url = f"http://{host}:{port}/"
            assert isinstance(fails(lambda: requests.get(url), text), requests.ConnectionError)
            assert isinstance(fails(lambda: httpx.get(url), "allow_hosts"), httpx.ConnectError)
            fails(lambda: urllib.request.urlopen(url), text)
            fails(lambda: smtplib.SMTP(host, port), text)
            fails(lambda: socket.socket().connect((host, port)), text)
            fails(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", (host, port)), text)
            fails(lambda: asyncio.run(asyncio.open_connection(host, port)), text)
            fails(lambda: uvloop.run(asyncio.open_connection(host, port)), text)
            fails(lambda: asyncio.run(asyncpg.connect(host=host, port=port)), text)
            fails(lambda: pg8000.connect("me", host=host, port=port), host)
            assert socket.socket().connect_ex((host, port))
    """)
    assert set(lane.harness.seen) == {("refused", f"127.0.0.1:{lane.decoy.port}"), ("refused", "prod.invalid:25")}


def test_libpq_is_refused_however_the_address_is_given(lane, serve):
    unix = serve(decoy, lane.folder / f".s.PGSQL.{lane.decoy.port}")
    (lane.folder / ".pg_service.conf").write_text(f"[prod]\nhost=127.0.0.1\nport={lane.decoy.port}\n")
    lane.run("""
        import psycopg, psycopg2, shlex
        for dsn in [
            f"postgresql://me:secret@localhost:{DECOY}/db",
            f"host=prod.invalid,127.0.0.1 port={DECOY}",
            f"host=prod.invalid hostaddr=127.0.0.1 port={DECOY}",
            f"postgresql:///db?host={os.getcwd()}&port={DECOY}",
            "service=prod",
        ]:
            text = f":{DECOY}, which the test stack"
            assert isinstance(fails(lambda: psycopg2.connect(dsn), text), psycopg2.OperationalError)
            assert isinstance(fails(lambda: psycopg.connect(dsn), text), psycopg.OperationalError)
            fails(lambda: asyncio.run(psycopg.AsyncConnection.connect(dsn)), text)
            fails(lambda: sh(f"psql -Atc 'select 1' {shlex.quote(dsn)}"), text)
        fails(lambda: sh(f"pg_dump -Fc -h127.0.0.1 --port {DECOY} db"), text)
        os.environ.update(PGHOST="127.0.0.1", PGPORT=str(DECOY))
        fails(lambda: psycopg2.connect(dbname="db"), text)
        fails(lambda: socket.socket(socket.AF_UNIX).connect(f".s.PGSQL.{DECOY}"), "allow_hosts")
        assert "psql" in sh("psql --version")
    """)
    assert unix.seen == []
    assert {op for op, _ in lane.harness.seen} == {"refused"}


def test_every_postgres_client_follows_an_alias_with_the_password_of_the_try(lane):
    (lane.folder / ".pg_service.conf").write_text("[prod]\nhost=db.invalid\ndbname=shop\nuser=me\npassword=real\n")
    lane.run("""
        import asyncpg, pg8000, psycopg, psycopg2, sqlalchemy
        uri = "postgresql://me:real@db.invalid/shop?sslmode=require"
        for call in [
            lambda: psycopg2.connect(uri + "&channel_binding=require"),
            lambda: psycopg2.connect(service="prod"),
            lambda: psycopg.connect(host="other.invalid,db.invalid", user="me", dbname="shop", autocommit=True),
            lambda: psycopg.connect(host="127.0.0.1", port=WAREHOUSE, user="me", dbname="shop", sslmode="verify-full"),
            lambda: asyncio.run(psycopg.AsyncConnection.connect(uri)),
            lambda: sqlalchemy.create_engine(uri.replace(":", "+psycopg2:", 1)).connect(),
            lambda: sqlalchemy.create_engine(uri.replace(":", "+psycopg:", 1)).connect(),
            lambda: asyncio.run(asyncpg.connect(uri)),
            lambda: pg8000.connect("me", "db.invalid", "shop", password="real", ssl_context=True),
            lambda: sh(["psql", uri, "-c", "select 1"]),
            lambda: sh("PGPASSWORD=real psql -tAh db.invalid -U me -v host=x -d shop"),
            lambda: sh("PGSERVICE=prod psql"),
            lambda: sh(["pg_dump", f"--dbname={uri}"]),
        ]:
            fails(call, "the warehouse")
    """)
    logins = [(login["user"], login["database"], login["password"]) for login in lane.warehouse.seen]
    assert logins == [("me", "shop", "try-1")] * 13
    assert lane.harness.seen == [("dial", "warehouse")] * 13


def test_an_alias_of_localhost_takes_the_place_of_what_listens_there(lane):
    code = """
        import psycopg2
        fails(lambda: psycopg2.connect(host="127.0.0.1", port=DECOY, user="me"), "the warehouse")
        fails(lambda: psycopg2.connect(host=os.getcwd(), port=DECOY, user="me"), "the warehouse")
    """
    lane.run(code, aliases={f"localhost:{lane.decoy.port}": "warehouse"})
    assert len(lane.warehouse.seen) == 2


def test_https_clients_reach_an_aliased_service_and_name_their_try(lane):
    lane.run("""
        import urllib.request, aiohttp, httpx, requests, uvloop
        url = "https://api.invalid/things"
        async def with_aiohttp():
            async with aiohttp.ClientSession() as session, session.get(url) as reply:
                return await reply.text()
        assert requests.get(url).text == httpx.get(url).text == "ok"
        assert urllib.request.urlopen(url).read() == b"ok"
        assert asyncio.run(httpx.AsyncClient().get(url)).text == "ok"
        assert asyncio.run(with_aiohttp()) == uvloop.run(with_aiohttp()) == "ok"
    """)
    assert lane.service.seen == [["CHAOS try-2", "GET /things HTTP/1.1"]] * 6
    assert lane.harness.seen == [("dial", "billing")] * 6


@pytest.mark.parametrize("command", ["curl -sSL", "wget -qO-"])
def test_curl_and_wget_follow_aliases_but_not_redirects_elsewhere(lane, command):
    if shutil.which(command.split()[0]) is None:
        pytest.skip("it is not installed")
    lane.run(f"""
        assert sh("{command} https://api.invalid/things?a=1") == "ok"
        fails(lambda: sh(f"{command} http://api.invalid/moved/127.0.0.1:{{DECOY}}"), f"127.0.0.1:{{DECOY}}, which")
        fails(lambda: sh("{command} https://prod.invalid"), "prod.invalid:443, which")
        fails(lambda: sh(f"{shutil.which(command.split()[0])} http://127.0.0.1:{{DECOY}}"), "airflow-chaos.invalid")
    """)
    assert lane.service.seen[0] == ["CHAOS try-2", "GET /things?a=1 HTTP/1.1"]


@pytest.mark.parametrize("kind", ["allow", "stack"])
def test_a_real_postgres_serves_only_guarded_clients_that_may_reach_it(lane, real_postgres, kind):
    port = real_postgres.port
    code = f"""
        import psycopg, psycopg2
        dsn = "host=localhost port={port} user=postgres"
        psycopg2.connect(dsn).close()
        assert psycopg.connect(dsn, options="-c work_mem=7MB").execute("show work_mem").fetchone() == ("7MB",)
        assert sh(["psql", dsn, "-Atc", "select 'a=1'"]) == "a=1\\n"
        fails(lambda: sh(f"{real_postgres.bin_folder}/psql '{{dsn}}' -c 'select 1'"), "airflow_chaos_guard")
    """
    lane.run(code, **{kind: [f"127.0.0.1:{port}" if kind == "allow" else port]})
    assert set(lane.harness.seen) == ({("dial", f"localhost:{port}")} if kind == "allow" else set())


def test_a_subprocess_with_an_environment_of_its_own_is_still_guarded(lane):
    lane.run(f"""
        dial = f"import socket; socket.create_connection(('127.0.0.1', {{DECOY}}))"
        fails(lambda: sh([sys.executable, "-c", dial], env={{}}), "allow_hosts")
        fails(lambda: sh(f"psql -h 127.0.0.1 -p {{DECOY}}", env={{"A": "1"}}), "allow_hosts")
        fails(lambda: sh(["{find_postgres(print)}/psql", "-h", "127.0.0.1", "-p", str(DECOY)]), "allow_hosts")
    """)
    assert lane.harness.seen == [("refused", f"127.0.0.1:{lane.decoy.port}")] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="other processes' listeners are found in /proc")
def test_a_task_may_talk_to_its_own_servers(lane):
    lane.run("""
        own = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(own.getsockname())
        sh([sys.executable, "-c", f"import socket; socket.create_connection({own.getsockname()})"])
        code = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1]); s.accept()"
        with subprocess.Popen([sys.executable, "-uc", code], stdout=subprocess.PIPE) as helper:
            socket.create_connection(("localhost", int(helper.stdout.readline())), source_address=("127.0.0.1", 0))
        assert socket.getfqdn() and socket.gethostbyname("localhost") == "127.0.0.1"
    """)
    assert lane.harness.seen == []


def test_outside_a_task_it_refuses_without_reporting(lane):
    lane.run(
        'fails(lambda: socket.create_connection(("127.0.0.1", DECOY)), "allow_hosts")', {"AIRFLOW_CHAOS_TOKEN": None}
    )
    assert lane.harness.seen == []


def test_a_broken_guard_lets_nothing_through(lane):
    code = """
        import psycopg2
        for name, text in [("AIRFLOW_CHAOS_CHANNEL", "No such file"), ("AIRFLOW_CHAOS_ROUTES", "damaged")]:
            os.environ[name] = "broken"
            fails(lambda: socket.create_connection(("127.0.0.1", DECOY)), text)
            fails(lambda: psycopg2.connect(host="127.0.0.1", port=DECOY), text)
            fails(lambda: sh(f"psql -h 127.0.0.1 -p {DECOY}"), text)
    """
    lane.run(code, allow=["localhost"])


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:p%40ss@a.invalid:1,[::1]:2/my%20db?sslmode=require&options=-c%20a%3Db",
        "postgres://%2Ftmp%2Fsockets/db",
        "postgresql:///db?host=a.invalid",
        r"host = a.invalid password='it\'s a \\ secret' dbname=a\ b user=''",
    ],
)
def test_connection_strings_are_read_as_libpq_reads_them(text):
    from psycopg.conninfo import conninfo_to_dict

    assert parse_conninfo(text) == conninfo_to_dict(text)

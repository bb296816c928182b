"""Someone else's Airflow: started with plain `airflow` commands, with no agent, beside a warehouse and a Toxiproxy."""

import asyncio
import base64
import contextlib
import json
import os
import secrets
import subprocess
import sys
import urllib.request

import psutil
import psycopg
from support import plain_service
from support.command import write_files
from support.watching import eventually

from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.ports import Port
from airflow_chaos.stack.postgres import Postgres, hand_over
from airflow_chaos.stack.processes import Process
from airflow_chaos.stack.provision import provision
from airflow_chaos.stack.run_folder import RunFolder

DAGS = """
    import os
    import time
    from datetime import datetime, timedelta

    import psycopg2

    try:
        from airflow.sdk import DAG, task, task_group

        FAIL_FAST = {"fail_fast": True}
    except ImportError:
        from airflow import DAG
        from airflow.decorators import task, task_group

        FAIL_FAST = {"fail_stop": True}

    INSERT = "INSERT INTO orders (order_id, day) SELECT n, %(day)s FROM generate_series(1, 10) n"


    def execute(route, sql, **values):
        with psycopg2.connect(os.environ[route]) as connection:
            connection.cursor().execute(sql, values)


    @task
    def extract(dag_run=None):
        while not os.path.exists(dag_run.conf.get("wait_for", "/")):
            time.sleep(0.05)


    @task(retries=3, retry_delay=timedelta(seconds=3))
    def load(ds=None, dag_run=None):
        if dag_run.conf.get("careless"):  # it commits, and then goes on to something that can fail
            execute("DIRECT", INSERT, day=ds)
            execute("PROXIED", "SELECT 1")
        else:
            execute("PROXIED", "DELETE FROM orders WHERE day = %(day)s;" + INSERT, day=ds)


    with DAG("orders", schedule=None, start_date=datetime(2024, 1, 1)):
        extract() >> load()

    with DAG("varied", schedule=None, start_date=datetime(2024, 1, 1), dagrun_timeout=timedelta(hours=1)):

        @task
        def step(value=None):
            return value

        @task_group
        def each(value):
            step.override(task_id="second")(step.override(task_id="first")(value))

        @task.branch
        def choose():
            return "capped"

        # Airflow fails a sensor whose next poke is queued before its worker has reported the last.
        @task.sensor(mode="reschedule", poke_interval=3, retries=3, retry_delay=timedelta(seconds=1))
        def sensor(dag_run=None):
            return time.time() > dag_run.start_date.timestamp() + 2

        backoff = {"retry_exponential_backoff": True, "max_retry_delay": timedelta(seconds=1)}

        @task(retries=2, retry_delay=timedelta(hours=1), **backoff)
        def capped(ti=None):
            assert ti.try_number == 3

        last = step.override(task_id="last", trigger_rule="none_failed")()
        choose() >> [capped(), step.override(task_id="passed_over")()] >> last
        [sensor(), each.expand(value=[1, 2])] >> last >> step.override(task_id="tidy")().as_teardown()

    for name in ("hasty", "hasty_undeclared"):
        with DAG(name, schedule=None, start_date=datetime(2024, 1, 1), max_active_tasks=1, **FAIL_FAST):
            for day in ("2024-01-01", "2024-01-02"):
                task(lambda day: execute("PROXIED", INSERT, day=day), task_id=f"load_{day}")(day)

    with DAG("nightly", schedule="@daily", start_date=datetime(2024, 1, 1), catchup=False):
        extract()
"""

SCHEMA = """
    CREATE ROLE loader LOGIN PASSWORD '{loader}';
    CREATE ROLE reader LOGIN PASSWORD '{reader}' IN ROLE pg_read_all_data;
    REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC;
    CREATE TABLE orders (id serial, order_id int, day date, loaded_at timestamptz DEFAULT now());
    ALTER TABLE orders OWNER TO loader;
"""


def request(url, method="GET", body=None, headers=None):
    data = None if body is None else json.dumps(body).encode()
    kind = {"Content-Type": "application/json"} if data else {}  # Airflow 2 refuses JSON that is empty
    asked = urllib.request.Request(url, data, kind | (headers or {}), method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asked, timeout=60) as reply:
        return json.loads(reply.read() or "null")


class PlainAirflow:
    def __init__(self, version, stack):
        self._stack, self.folder = stack, stack.private
        self._programs = provision(Project(root=self.folder, dags=self.folder, airflow={"version": version}), print)
        self._is_3 = self._programs.version >= (3,)
        self._ports = {name: Port() for name in ("api", "toxiproxy", "proxy", "warehouse")}
        self._port = {name: port.number for name, port in self._ports.items()}
        self.url, self.toxiproxy = (f"http://127.0.0.1:{self._port[name]}" for name in ("api", "toxiproxy"))
        self.passwords = {name: secrets.token_hex(8) for name in ("api", "loader", "reader")}
        self.env = {
            "STAGING_USER": "tester",
            "STAGING_PASSWORD": self.passwords["api"],
            "READER_DSN": self._dsn("reader", "warehouse"),
            "LOADER_DSN": self._dsn("loader", "warehouse"),
        }

    @classmethod
    @contextlib.contextmanager
    def running(cls, version):
        stack = RunFolder.create()
        stack.guard()
        try:
            airflow = cls(version, stack)
            airflow._start()
            yield airflow
        finally:
            for name in ("scheduler", "api"):  # a fault may have started them anew
                with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
                    Process(name, plain_service.process_of(stack.private, name).pid).kill_family()
            asyncio.run(stack.remove())

    def api(self, path, method="GET", body=None):
        if self._is_3:
            login = {"username": "tester", "password": self.passwords["api"]}
            credentials = "Bearer " + request(f"{self.url}/auth/token", "POST", login)["access_token"]
        else:
            credentials = "Basic " + base64.b64encode(f"tester:{self.passwords['api']}".encode()).decode()
        return request(f"{self.url}/api/v{2 if self._is_3 else 1}{path}", method, body, {"Authorization": credentials})

    def proxy(self):
        return request(f"{self.toxiproxy}/proxies/their-warehouse")

    def scheduler(self):
        return plain_service.process_of(self.folder, "scheduler")

    def command(self, verb, name):
        return [sys.executable, plain_service.__file__, verb, str(self.folder), name]

    def _dsn(self, role, way):
        return f"postgresql://{role}:{self.passwords[role]}@127.0.0.1:{self._port[way]}/postgres"

    def _postgres(self, name, template, port=None):
        server = Postgres(
            self._programs.postgres, self._stack.path / name, port, on_start=lambda it: self._stack.register(name, it)
        )
        Mirror(template).copy_to(server.data, hand_over)
        asyncio.run(server.start())
        return server

    def _serve(self, name, args, env):
        (self.folder / f"{name}.json").write_text(json.dumps({"args": args, "env": env}))
        self._stack.register(name, Process(name, plain_service.start(self.folder, name).pid))

    def _start(self):
        write_files(
            self.folder, {"dags/orders.py": DAGS, "passwords.json": json.dumps({"tester": self.passwords["api"]})}
        )
        env = self._environment(self._postgres("metadata", self._programs.migrated_cluster))
        airflow = [str(self._programs.python.with_name("airflow"))]

        def run(command):
            done = subprocess.run(
                [*airflow, *command.split()], env=env, cwd=self.folder, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr

        if not self._is_3:
            run(f"users create -r Admin -u tester -f - -l - -e tester@localhost -p {self.passwords['api']}")
        self._serve("api", [*airflow, "api-server" if self._is_3 else "webserver"], env)
        self._serve("scheduler", [*airflow, "scheduler", "--skip-serve-logs"], env)
        self._serve(
            "toxiproxy",
            [str(self._programs.toxiproxy), "-host", "127.0.0.1", "-port", str(self._port["toxiproxy"])],
            {},
        )
        warehouse = self._postgres("warehouse", self._programs.empty_cluster, self._port["warehouse"])
        (self.folder / "warehouse.pid").write_text(str(warehouse.process.pid))
        with psycopg.connect(warehouse.dsn()) as connection:
            connection.execute(SCHEMA.format(**self.passwords))
        if self._is_3:  # in place of a DAG processor
            run("dags reserialize")
        eventually(self._is_ready)
        ends = {"listen": f"127.0.0.1:{self._port['proxy']}", "upstream": f"127.0.0.1:{self._port['warehouse']}"}
        request(f"{self.toxiproxy}/proxies", "POST", {"name": "their-warehouse", **ends})

    def _is_ready(self):
        for name in ("api", "scheduler"):
            log = self.folder / f"{name}.log"
            assert plain_service.runs(plain_service.process_of(self.folder, name)), log.read_text()
        with contextlib.suppress(OSError):
            health = self.api("/monitor/health" if self._is_3 else "/health")
            return health["scheduler"]["status"] == "healthy" and self.api("/dags")["total_entries"] == 5
        return False

    def _environment(self, metadata):
        settings = {
            "core.executor": "LocalExecutor",
            "core.parallelism": 2,
            "core.load_examples": False,
            "database.sql_alchemy_conn": f"postgresql+psycopg2://postgres@/postgres?host={metadata.folder}",
            "scheduler.scheduler_idle_sleep_time": 0.1,
        }
        if self._is_3:
            settings |= {
                "api.host": "127.0.0.1",
                "api.port": self._port["api"],
                "api.base_url": self.url,
                "api.workers": 1,
                "workers.min_heartbeat_interval": 1,  # a failure may be reported this late, which eats into its wait
                "api_auth.jwt_secret": secrets.token_hex(64),
                "api_auth.jwt_expiration_time": 4,  # so that every command outlives its token
                "api_auth.jwt_leeway": 1,
                "core.simple_auth_manager_users": "tester:admin",
                "core.simple_auth_manager_passwords_file": self.folder / "passwords.json",
            }
        else:
            settings |= {
                "api.auth_backends": "airflow.api.auth.backend.basic_auth",
                "webserver.web_server_host": "127.0.0.1",
                "webserver.web_server_port": self._port["api"],
                "webserver.workers": 1,
                "webserver.session_backend": "securecookie",
            }
        (self.folder / "airflow.cfg").touch()  # or each part would write its own, at once
        return {
            "PATH": f"{self._programs.python.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.folder),
            "AIRFLOW_HOME": str(self.folder),
            "DIRECT": self._dsn("loader", "warehouse"),
            "PROXIED": self._dsn("loader", "proxy"),
            **{f"AIRFLOW__{key.upper().replace('.', '__')}": str(value) for key, value in settings.items()},
        }

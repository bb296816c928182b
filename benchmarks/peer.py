"""Times Chaos Toolkit, with its Toxiproxy extension, on an Airflow started by hand with default settings."""

import asyncio
import json
import os
import secrets
import subprocess
import time
from pathlib import Path

import psycopg
from uv import find_uv_bin
from workload import DAGS, SCHEMA, measure

from airflow_chaos.rest.http import Http
from airflow_chaos.stack.cache import cached
from airflow_chaos.stack.ports import HOST, Port
from airflow_chaos.stack.postgres import USER, Postgres
from airflow_chaos.stack.processes import Process, wait_until
from airflow_chaos.stack.run_folder import RunFolder
from airflow_chaos.stack.runtime import Programs
from airflow_chaos.stack.toxiproxy import Toxiproxy, spawn_toxiproxy

PACKAGES = ("chaostoolkit==1.19.0", "chaostoolkit-toxiproxy==0.3.1", "psycopg[binary]")


def install(folder: Path) -> None:
    subprocess.run([find_uv_bin(), "venv", "--quiet", folder], check=True)
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "--compile-bytecode", "-p", folder, *PACKAGES], check=True)


def experiment(dag: str, run: str, toxiproxy: int, proxy: int) -> dict:
    def step(module: str, function: str, **arguments: str) -> dict:
        provider = {"type": "python", "module": module, "func": function, "arguments": arguments}
        return {"type": "action", "name": function, "provider": provider}

    path = f"/dags/{dag}/dagRuns/{run}"
    return {
        "title": "load survives a drop",
        "description": "Drop the warehouse, let load retry, count the rows.",
        "configuration": {"toxiproxy_host": HOST, "toxiproxy_port": toxiproxy},
        "method": [
            step("chaostoxi.proxy.actions", "disable_proxy", proxy_name=str(proxy)),
            step("peer_steps", "trigger", dag=dag, run=run),
            step("peer_steps", "wait_for", path=f"{path}/taskInstances/load", state="up_for_retry"),
            step("chaostoxi.proxy.actions", "enable_proxy", proxy_name=str(proxy)),
            step("peer_steps", "wait_for", path=path, state="success"),
        ],
        "steady-state-hypothesis": {
            "title": "every row is there once",
            "probes": [step("peer_steps", "count_rows") | {"type": "probe", "tolerance": 100}],
        },
    }


async def time_peer(programs: Programs, dags: list[str]) -> tuple[float, list[float]]:
    """Seconds to start Airflow, and for one experiment on each of these DAGs in turn."""
    toolkit = cached("chaostoolkit-1.19.0", install) / "bin/chaos"
    folder = RunFolder.create()
    folder.guard()
    try:
        return await _time_peer(programs, dags, toolkit, folder)
    finally:
        await folder.remove()


async def _time_peer(programs: Programs, dags: list[str], toolkit: Path, folder: RunFolder) -> tuple[float, list]:
    ports = [Port() for _ in range(3)]
    database, api, control = (port.number for port in ports)
    home, password = folder.private / "home", secrets.token_hex()
    (home / "dags").mkdir(parents=True)
    (home / "dags/orders.py").write_text(DAGS)
    (home / "simple_auth_manager_passwords.json.generated").write_text(json.dumps({"admin": password}))

    began = time.perf_counter()
    server = Postgres(programs.postgres, folder.path / "pg", database, on_start=lambda it: folder.register("pg", it))
    server.initialize()
    await server.start()
    with psycopg.connect(server.dsn(), autocommit=True) as connection:
        for statement in (f"ALTER ROLE {USER} PASSWORD '{password}'", "CREATE DATABASE airflow", SCHEMA):
            connection.execute(statement)
    toxiproxy = Toxiproxy(control)
    process = spawn_toxiproxy(programs.toxiproxy, control, folder.logs / "toxiproxy.log")
    await toxiproxy.wait_ready(folder.register("toxiproxy", process))
    link = await toxiproxy.link(database)
    env = {  # only what it needs in order to run on these ports
        "PATH": f"{programs.python.parent}:{os.environ['PATH']}",
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{USER}:{password}@{HOST}:{database}/airflow",
        "AIRFLOW__API__HOST": HOST,
        "AIRFLOW__API__PORT": str(api),
        "AIRFLOW__API__BASE_URL": f"http://{HOST}:{api}",
        "AIRFLOW_CONN_WAREHOUSE": f"postgres://{USER}:{password}@{HOST}:{link.port}/postgres",
    }

    def airflow(command: str) -> Process:
        argv = [programs.python, "-m", "airflow", *command.split()]
        key = command.split()[0]
        return folder.register(key, Process.spawn(command, argv, folder.logs / f"{key}.log", env=env, cwd=home))

    await airflow("db migrate").ended()
    server_process, *_ = map(airflow, ("api-server", "scheduler --skip-serve-logs", "dag-processor"))
    http = Http("Airflow", f"http://{HOST}:{api}")
    await wait_until(lambda: http.answers("/api/v2/version"), "answer", server_process)
    token = (await http.call("POST", "/auth/token", {"username": "admin", "password": password}))["access_token"]
    http.headers = {"Authorization": f"Bearer {token}"}
    await wait_until(lambda: http.answers("/api/v2/dags/edited/tasks"), "list the DAG", server_process)
    start_up = time.perf_counter() - began

    steps = {"PEER_API": f"http://{HOST}:{api}", "PEER_TOKEN": token, "PEER_WAREHOUSE": server.dsn()}
    steps |= {"PYTHONPATH": str(Path(__file__).parent), "HOME": str(home)}
    seconds = []
    for number, dag in enumerate(dags):
        with psycopg.connect(server.dsn()) as connection:
            connection.execute("TRUNCATE orders")
        (home / "experiment.json").write_text(json.dumps(experiment(dag, f"run{number}", control, link.port)))
        command = [toolkit, "--no-version-check", "run", "--hypothesis-strategy=after-method-only", "experiment.json"]
        seconds.append((await asyncio.to_thread(measure, command, home, env=steps)).seconds)
    await http.close()
    await toxiproxy.http.close()
    return start_up, seconds

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.watching import eventually

from airflow_chaos.errors import StackError
from airflow_chaos.stack import programs
from airflow_chaos.stack.cache import cache_folder, cached
from airflow_chaos.stack.processes import Process


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    """A machine with no programs and an empty cache, in a folder that `nobody` can enter."""
    folder = Path(tempfile.mkdtemp(dir="/tmp")).resolve()
    folder.chmod(0o755)
    monkeypatch.setenv("AIRFLOW_CHAOS_CACHE", str(folder / "cache"))
    monkeypatch.setenv("PATH", str(folder / "bin"))
    monkeypatch.setattr(programs, "_POSTGRES_PLACES", (f"{folder}/pg/*/bin",))
    monkeypatch.setattr(programs, "conda_programs", lambda package, versions, say: folder / package)
    yield folder
    shutil.rmtree(folder)


def program(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def postgres_in(folder, version, tools=("initdb", "psql", "pg_dump")):
    program(folder / "postgres", f"echo 'postgres (PostgreSQL) {version} (Debian)'")
    for tool in tools:
        program(folder / tool)
    return folder


def go_in(folder, version, install='echo > "$GOBIN/server"'):
    program(folder / "go", f'if [ "$1" = version ]; then echo go version go{version}; else {install}; fi')


def test_root_caches_outside_its_home(monkeypatch):
    monkeypatch.delenv("AIRFLOW_CHAOS_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert not cache_folder().is_relative_to(Path.home())
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert cache_folder().is_relative_to(Path.home())


def test_racing_callers_build_once():
    builds, together = [], threading.Barrier(4)

    def call(_):
        together.wait(30)
        return cached("thing", builds.append)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(call, range(4))) == set(builds)
    assert len(builds) == 1


def test_a_killed_build_is_done_again_from_nothing():
    killed = (
        "import os; from airflow_chaos.stack.cache import cached;"
        "cached('thing', lambda folder: ((folder / 'half').touch(), os.kill(os.getpid(), 9)))"
    )
    subprocess.run([sys.executable, "-c", killed])
    assert (cache_folder() / "thing/half").exists()
    assert os.listdir(cached("thing", lambda folder: (folder / "whole").touch())) == ["whole"]


def test_a_deleted_folder_is_built_again():
    cached("thing", lambda folder: None).rmdir()
    assert os.listdir(cached("thing", lambda folder: (folder / "new").touch())) == ["new"]


def test_an_unusable_cache_names_the_remedy(machine):
    (machine / "cache").touch()
    with pytest.raises(StackError, match="AIRFLOW_CHAOS_CACHE"):
        cached("thing", print)


def test_postgres_on_path_comes_first(machine):
    postgres_in(machine / "pg/17/bin", "17.1")
    on_path = postgres_in(machine / "bin", "14.2")
    assert programs.find_postgres(print) == on_path
    assert programs.postgres_version(on_path) == "14.2"


def test_the_newest_whole_postgres_is_chosen(machine):
    postgres_in(machine / "bin", "13.9")
    postgres_in(machine / "pg/14/bin", "14.1")
    postgres_in(machine / "pg/17/bin", "17.1", tools=["initdb"])
    assert postgres_in(machine / "pg/16/bin", "16.1") == programs.find_postgres(print)


def test_a_postgres_that_its_account_cannot_run_is_passed_over(machine):
    server = postgres_in(machine / "bin", "16.1") / "postgres"
    server.chmod(0o700 if os.geteuid() == 0 else 0o600)
    assert postgres_in(machine / "postgresql", "18.1") == programs.find_postgres(print)


def test_redis_comes_from_the_machine_if_it_can(machine):
    assert programs.find_redis(print) == machine / "redis-server/redis-server"
    assert program(machine / "bin/redis-server") == programs.find_redis(print)


def test_toxiproxy_is_built_once_and_one_on_path_wins(machine):
    go_in(machine / "bin", "1.24.1")
    said = []
    assert programs.find_toxiproxy(said.append) == programs.find_toxiproxy(said.append)
    assert programs.find_toxiproxy(said.append).exists()
    assert len(said) == 1
    assert program(machine / "bin/toxiproxy-server") == programs.find_toxiproxy(print)


def test_an_old_go_is_passed_over(machine):
    go_in(machine / "bin", "1.19", "exit 1")
    go_in(machine / "go-nocgo", "1.25")
    assert programs.find_toxiproxy(print).exists()


def test_a_failed_build_gives_the_reason(machine):
    go_in(machine / "bin", "1.24", "echo no route to the module >&2; exit 1")
    with pytest.raises(StackError, match="no route to the module"):
        programs.find_toxiproxy(print)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_what_an_installer_started_ends_with_the_harness(machine, number):
    go_in(
        machine / "bin", "1.24", f"/bin/sleep 60 & echo $! > {machine}/new; /bin/mv {machine}/new {machine}/pid; wait"
    )
    code = "from airflow_chaos.stack.programs import find_toxiproxy; find_toxiproxy(print)"
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    with subprocess.Popen([sys.executable, "-c", f"{heed}; {code}"]) as harness:
        eventually((machine / "pid").exists)
        compiler = Process("compiler", int((machine / "pid").read_text()))
        harness.send_signal(number)
        eventually(lambda: not compiler.alive, 30)

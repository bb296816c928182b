"""A harness that is interrupted while it installs leaves no process, and nothing that harms the next run."""

import contextlib
import random
import shutil
import signal
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from support.command import chaos
from support.loads import fault, write_project
from support.watching import Watched, eventually

from airflow_chaos.stack.cache import cached

pytestmark = pytest.mark.slow

EXITS = {signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGKILL: -9}
# The folders in the cache, in the order of their making, each with the seconds over which its moments are spread.
SPANS = {"toxiproxy": 1.0, "airflow": 4.0, "warehouse": 0.6, "metadata": 4.0}
SETUP = """
    CREATE TABLE rows (n int, note text);
    SELECT pg_sleep(2);
    INSERT INTO rows VALUES (0, 'seed');
"""
each_signal = pytest.mark.parametrize("number", EXITS, ids=lambda number: number.name)


@pytest.fixture(scope="module")
def cache():
    # Not under pytest's own folder, which Postgres could not enter when the tests run as root.
    with tempfile.TemporaryDirectory(prefix="chaos-test-", dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        Path(folder).chmod(0o755)
        patch.setenv("AIRFLOW_CHAOS_CACHE", folder)
        yield Path(folder)


@pytest.fixture
def project(tmp_path, cache):
    scenario = {
        "dag": "simple",
        "faults": [fault("drop", "before_commit")],
        "expect": {"tables": {"rows": {"rows": 51}}},
    }
    return write_project(tmp_path / "project", {"drop": scenario}, "proxy: toxiproxy", {"schema.sql": SETUP})


def interrupt(project, has_begun, delay, number):
    harness = Watched("run", cwd=project, out=Path(tempfile.mkdtemp(dir=project.parent)) / "out")
    eventually(lambda: harness.look() or harness.process.poll() is not None or has_begun(harness))
    moment = time.monotonic() + delay
    eventually(lambda: harness.look() or time.monotonic() >= moment)
    harness.process.send_signal(number)
    assert harness.wait() == EXITS[number], harness.text
    assert "Traceback" not in harness.text
    return harness


def wait_for_its_processes(harness, cache):
    def left():
        # Those that began after the last look are known by their environment.
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("AIRFLOW_CHAOS_CACHE") == str(cache):
                harness.seen.add(process)
        return harness.each(psutil.Process.cmdline)

    with contextlib.suppress(AssertionError):
        eventually(lambda: not left(), 10)
    assert left() == []


class GivenUp(Exception):
    pass


@each_signal
@pytest.mark.parametrize("kind", SPANS)
def test_the_next_run_has_the_folder_to_itself(project, cache, kind, number):
    if kind == "toxiproxy" and shutil.which("toxiproxy-server"):
        pytest.skip("this machine has a Toxiproxy of its own")
    delay = random.Random(f"{kind} {number.name}").uniform(0, SPANS[kind])
    while True:
        for folder in cache.glob(f"{kind}-*/"):
            shutil.rmtree(folder)
        harness = interrupt(project, lambda _: any(cache.glob(f"{kind}-*/")), delay, number)
        if not any(cache.glob(f"{kind}-*.complete")):
            break
        wait_for_its_processes(harness, cache)
        delay /= 2  # this machine was quicker

    def next_build(folder):
        wait_for_its_processes(harness, cache)
        assert list(folder.iterdir()) == []
        raise GivenUp

    (lock,) = cache.glob(f"{kind}-*.lock")
    with pytest.raises(GivenUp):
        cached(lock.stem, next_build)


@each_signal
def test_seeding_is_ended_too(project, cache, number):
    delay = random.Random(f"seed {number.name}").uniform(0, 2)
    harness = interrupt(project, lambda harness: "psql" in harness.each(psutil.Process.name), delay, number)
    wait_for_its_processes(harness, cache)


def test_the_next_run_works(project, tmp_path):
    done = chaos("run", cwd=project, out=tmp_path / "out")
    assert (done.code, done.results["proxy"]) == (0, "toxiproxy"), done.text

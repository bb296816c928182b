"""However a command ends, no process is left and the results so far are written."""

import signal
from pathlib import Path

import psutil
import pytest
from support.loads import fault, write_project
from support.watching import Watched, eventually

FAILING = {"dag": "simple", "faults": [fault("drop", "after_commit")]}
ENDLESS = {"dag": "simple", "faults": [fault("pause", "before_commit", "1h")]}


def stopped_warehouse(harness):
    return harness.survivors(lambda it: it.name() == "postgres" and it.status() == psutil.STATUS_STOPPED)


def start_midway(tmp_path):
    """One scenario has finished, and the other has its warehouse frozen."""
    project = write_project(tmp_path / "project", {"finished": FAILING, "endless": ENDLESS})
    harness = Watched("run", cwd=project, out=tmp_path / "out")
    eventually(harness.results)
    eventually(lambda: stopped_warehouse(harness))
    return harness


def stack_folder(harness):
    return Path(stopped_warehouse(harness)[0].cwd()).parents[1]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_leaves_results_and_no_process(tmp_path, number, code):
    harness = start_midway(tmp_path)
    folder = stack_folder(harness)
    listening = [
        it.laddr.ip for each in harness.each(psutil.Process.net_connections) for it in each if it.status == "LISTEN"
    ]
    assert set(listening) == {"127.0.0.1"}
    harness.process.send_signal(number)
    assert harness.wait() == code, harness.text
    if number == signal.SIGKILL:  # the watchdog takes over
        eventually(lambda: not harness.survivors() and not folder.exists(), 30)
    else:
        assert (harness.out / "report.html").exists()
    assert (harness.survivors(), folder.exists()) == ([], False)
    assert "Traceback" not in harness.text
    results = harness.results()
    assert (results["interrupted"], [it["name"] for it in results["scenarios"]]) == (True, ["finished"])

"""However a command ends, its containers go."""

import signal
from pathlib import Path

import pytest
from compose.engine import containers, remains
from support.command import chaos
from support.loads import fault, write_project
from support.watching import Watched, eventually

from airflow_chaos.stack.compose.leftovers import FOLDER_LABEL

pytestmark = pytest.mark.docker


def start_midway(tmp_path):
    """A scenario has its warehouse's container frozen."""
    endless = {"dag": "simple", "faults": [fault("pause", "before_commit", "1h")]}
    project = write_project(tmp_path / "project", {"endless": endless}, "deployment: compose")
    harness = Watched("run", cwd=project, out=tmp_path / "out")

    def frozen():
        assert harness.process.poll() is None, harness.text
        return containers("status=paused")

    (lane,) = eventually(frozen).values()
    return project, harness, Path(lane["Config"]["Labels"][FOLDER_LABEL])


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_leaves_nothing(tmp_path, number, code):
    _, harness, folder = start_midway(tmp_path)
    harness.look()
    harness.process.send_signal(number)
    assert harness.wait() == code, harness.text
    eventually(lambda: not folder.exists(), 60)
    assert remains() == []
    assert "Traceback" not in harness.text


def test_down_spares_a_stack_in_use_and_removes_one_whose_harness_and_watchdog_were_killed(tmp_path):
    project, harness, folder = start_midway(tmp_path)
    assert chaos("down", cwd=project).code == 0
    assert containers("status=paused")
    harness.look()
    for process in harness.survivors():
        process.kill()
    harness.process.kill()
    harness.wait()
    assert containers("status=paused")
    removed = chaos("down", cwd=project)
    assert (removed.code, remains(), folder.exists()) == (0, [], False), removed.text

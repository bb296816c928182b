"""Imports Airflow once, then forks each of its commands, which saves seconds at every start and restart.

Usage: python -m airflow_chaos_agent.launcher SOCKET
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import json
import os
import signal
import socket
import sys
import traceback
from typing import Any, NoReturn

from .warmup import preload, warm_up

_SHARED_IMPORTS = (
    "airflow.__main__",
    "airflow.models.dag",
    "airflow.models.dagrun",
    "airflow.jobs.scheduler_job_runner",
    "airflow.api_fastapi.execution_api.routes",
    "airflow.sdk.execution_time.supervisor",
    "airflow.sdk.execution_time.task_runner",
)
_PR_SET_CHILD_SUBREAPER = 36


def main(path: str) -> None:
    if sys.platform == "linux":  # orphans stay in this family, so that stopping it leaves none behind
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"{path}.new")
    listener.listen()
    os.rename(f"{path}.new", path)  # the harness connects as soon as it sees the name
    gc.disable()  # imports make no garbage worth the time of looking for it
    importlib.import_module("airflow")
    preload(_SHARED_IMPORTS)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # no zombies
    while True:
        line, _ = listener.accept()
        # A harness that is interrupted while it asks must not take a warm stack with it.
        with line, line.makefile("rb") as requests, contextlib.suppress(OSError, ValueError):
            request = json.loads(requests.readline())
            pid = os.fork()
            if pid == 0:
                for inherited in (listener, requests, line):
                    inherited.close()
                _become(request)
            line.sendall(b"%d\n" % pid)


def run_part(request: dict[str, Any]) -> None:
    """In a process that has imported Airflow, with garbage collection off."""
    os.chdir(request.get("cwd", "."))
    if "preload" in request:
        warm_up(request["preload"])
    if request.get("standby"):
        os.kill(os.getpid(), signal.SIGSTOP)
    gc.set_threshold(50_000)  # at the default of 700, start-ups and short tasks collect again and again
    gc.enable()
    sys.argv = request["argv"]
    importlib.import_module(request["module"]).main()


def _become(request: dict[str, Any]) -> NoReturn:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(log, 1)
    os.dup2(log, 2)
    status = 1
    try:
        run_part(request)
        status = 0
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    main(sys.argv[1])

"""Runs inside the Airflow image, on its Python, beside the agent.

Usage: python THIS_FILE describe | network SOCKET SHIMS | part REQUEST
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import socket
import sys
from pathlib import Path
from typing import Any

_TASK_MACHINERY = ("airflow.sdk.execution_time.supervisor", "airflow.sdk.execution_time.task_runner")


def _agent(module: str) -> Any:
    return importlib.import_module(f"airflow_chaos_agent.{module}")


def describe() -> None:
    from importlib.metadata import version

    paths = {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}
    print(json.dumps({"python": sys.executable, "version": version("apache-airflow"), "paths": paths}))


def network(path: str, shims: str) -> None:
    """Holds the network that the other containers join, and gives a socket of it to whoever connects."""
    _agent("guard").write_shims(Path(shims), Path(sys.executable), os.environ["PATH"])
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"{path}.new")
    listener.listen(128)
    os.rename(f"{path}.new", path)
    while True:
        line, _ = listener.accept()
        with line, socket.socket() as given, contextlib.suppress(OSError):
            socket.send_fds(line, [b"."], [given.fileno()])


def part(file: str) -> None:
    request = json.loads(Path(file).read_bytes())
    if "airflow_chaos_agent.boot" not in sys.modules:
        sys.exit("The image's own sitecustomize, or its entry point's PYTHONPATH, hides the airflow-chaos agent.")
    gc.disable()  # imports make no garbage worth the time of looking for it
    importlib.import_module("airflow")
    if "preload" in request:
        _agent("warmup").preload(_TASK_MACHINERY)
    _agent("launcher").run_part(request)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

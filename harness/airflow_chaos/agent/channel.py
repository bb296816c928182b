"""The agent's line to the harness: one JSON object each way, per question."""

from __future__ import annotations

import json
import os
import socket
from typing import Any

ADDRESS = "AIRFLOW_CHAOS_CHANNEL"  # the path of the harness's socket
TOKEN = "AIRFLOW_CHAOS_TOKEN"  # names the try; its subprocesses inherit it


def connect() -> socket.socket:
    line = socket.socket(socket.AF_UNIX)
    try:
        line.settimeout(None)  # whatever default the user's code has set: a fault may hold us for long
        line.connect(os.environ[ADDRESS])
    except OSError:
        line.close()
        raise
    return line


def ask_on(line: socket.socket, op: str, **fields: Any) -> dict[str, Any]:
    line.sendall(json.dumps({"op": op, "token": os.environ.get(TOKEN), **fields}).encode() + b"\n")
    with line.makefile("rb") as replies:
        reply: dict[str, Any] = json.loads(replies.readline() or '{"error": "the harness has gone"}')
    if "error" in reply:
        raise ConnectionError(f"airflow-chaos: {reply['error']}")
    return reply


def ask(op: str, **fields: Any) -> dict[str, Any]:
    """Returns once the harness has acted. A line per question keeps forks and threads apart."""
    with connect() as line:
        return ask_on(line, op, **fields)

"""The harness's side of agent/inspector.py, which parses the DAG folder."""

import hashlib
import json
import time
from pathlib import Path

from airflow_chaos.errors import StackError
from airflow_chaos.stack.inspection import Inspection, Wanted
from airflow_chaos.stack.runtime import AGENT, Runtime

_EXITS = "Importing it ends Python's process. Keep calls such as os._exit out of its top level."
_HANGS = "Importing it never ends. Move what waits or loops into a task. It was here:"


async def inspect_dags(runtime: Runtime, wanted: Wanted, kept: Path) -> Inspection:
    """Answers are kept in the given folder for as long as they hold."""
    key = f"inspection-{hashlib.sha256(wanted.model_dump_json().encode()).hexdigest()[:16]}"
    question, answer, blame = (kept / f"{key}.{suffix}" for suffix in ("question", "json", "blame"))
    if answer.exists():
        earlier = Inspection.model_validate_json(answer.read_bytes())
        if time.time() < min(earlier.valid_until, default=0):
            return earlier
        answer.unlink()
    fatal: dict[str, str] = {}  # import errors that took the parser with them; the other files must still be parsed
    while True:
        question.write_text(json.dumps(wanted.model_dump() | {"fatal": fatal}))
        arguments = ["inspect", *map(str, (question, answer, blame))]
        process = await runtime.fork(key, "The DAG parser", f"{AGENT}.inspector", arguments)
        await process.ended()
        if answer.exists():
            return Inspection.model_validate_json(answer.read_bytes())
        if not blame.exists():
            raise StackError(f"The DAG parser exited with no answer.{process.log_tail()}")
        file, *stack = blame.read_text(encoding="utf-8").splitlines()
        frames = [line for line in stack if line.startswith("  File")]
        fatal[file] = "\n".join([_HANGS, *frames[:3]]) if stack else _EXITS
        blame.unlink()

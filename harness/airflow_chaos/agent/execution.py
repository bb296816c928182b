"""One execution of a task's code: joining its lane, and telling the harness how it goes."""

from __future__ import annotations

import os
import socket
import tempfile
from collections.abc import Callable
from typing import Any

from . import channel, guard

_SUSPENDS = {"TaskDeferred", "TaskAwaitingInput", "AirflowRescheduleException"}
_RETURNS = {"AirflowSkipException", "DownstreamTasksSkipped"}
_FORBIDS_RETRY = {"AirflowFailException", "AirflowSensorTimeout", "AirflowTaskTerminated"}

# Stays open for as long as this process lives, which is how the harness learns of a kill.
_lifeline: socket.socket | None = None


def _forget_lifeline() -> None:
    global _lifeline
    if _lifeline:
        _lifeline.close()
    _lifeline = None


os.register_at_fork(after_in_child=_forget_lifeline)


def identity(ti: Any) -> dict[str, Any]:
    index = getattr(ti, "region_index", None)  # 3.4 numbers a loop's iterations there too
    if index is None:
        index = -1 if ti.map_index is None else ti.map_index
    return {"dag": ti.dag_id, "run_id": ti.run_id, "task": ti.task_id, "map_index": index, "number": ti.try_number}


def join(ti: Any) -> dict[str, Any]:
    """Points this process at the task's lane. If that fails, so does the task: no other connection is defined."""
    reply = channel.ask("join", **identity(ti))
    _enter(reply)
    return reply


def begin(ti: Any) -> dict[str, Any]:
    """As `join`, for the process that runs the task."""
    global _lifeline
    _lifeline = channel.connect()
    reply = channel.ask_on(_lifeline, "begin", pid=os.getpid(), id=str(getattr(ti, "id", "")), **identity(ti))
    _enter(reply)
    return reply


def _enter(lane: dict[str, Any]) -> None:
    os.environ.update(lane["env"])
    os.environ.update(guard.environment())
    os.chdir(lane["cwd"])
    tempfile.tempdir = None  # it is cached, and TMPDIR has just changed


def in_task() -> bool:
    return channel.TOKEN in os.environ


def owns_task() -> bool:
    """Whether this is the task's own process, and not one that only acts for it."""
    return _lifeline is not None


def run_code(code: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    channel.ask("start")
    return finish_code(code, *args, **kwargs)


def finish_code(code: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        result = code(*args, **kwargs)
    except BaseException as error:
        if _kinds(error) & _RETURNS:
            channel.ask("end")
        elif _kinds(error) & _SUSPENDS:
            channel.ask("suspended")
        raise
    channel.ask("end")
    return result


def report_failure(error: BaseException | str, forbids_retry: bool = False) -> None:
    text = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
    channel.ask("raised", error=text[:2000], forbids_retry=forbids_retry or bool(_kinds(error) & _FORBIDS_RETRY))


def read_other_runs(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """In a lane, an earlier run would be another scenario's."""
    if in_task():
        channel.ask("reads_other_runs")
    return original(*args, **kwargs)


def pull_xcom(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("include_prior_dates"):
        return read_other_runs(original, *args, **kwargs)
    return original(*args, **kwargs)


def report_xcom(key: str, value: Any) -> None:
    size = int(value.memory_usage(deep=True).sum()) if type(value).__name__ == "DataFrame" else len(repr(value))
    channel.ask("xcom", key=key, bytes=size)


def _kinds(error: object) -> set[str]:
    # By name, because these classes move between modules from one version to the next.
    return {kind.__name__ for kind in type(error).__mro__}

"""Hooks in Airflow 3's task process."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from . import channel, execution
from .patching import wrap

Original = Callable[..., Any]


def patch_task_runner(runner: Any) -> None:
    wrap(runner, "parse", _parse)
    wrap(runner, "_execute_task", execution.run_code)
    wrap(runner, "_handle_trigger_dag_run", execution.finish_code)  # the operator leaves its work to the runner
    wrap(runner, "run", _run)
    wrap(runner, "_xcom_push", _push_xcom)
    wrap(runner, "get_previous_dagrun_success", execution.read_other_runs)
    wrap(runner.RuntimeTaskInstance, "xcom_pull", execution.pull_xcom)
    for name in ("get_previous_dagrun", "get_previous_ti"):
        if hasattr(runner.RuntimeTaskInstance, name):
            wrap(runner.RuntimeTaskInstance, name, execution.read_other_runs)
    if hasattr(runner, "_evaluate_retry_policy"):
        wrap(runner, "_evaluate_retry_policy", _evaluate_retry_policy)


def patch_supervisor(supervisor: Any) -> None:
    """If a task closes its sockets an instant before it can be reaped, its supervisor sleeps a whole heartbeat."""

    def service(original: Original, process: Any, max_wait_time: float, *args: Any, **kwargs: Any) -> Any:
        return original(process, max_wait_time if process._open_sockets else 0, *args, **kwargs)

    if heartbeat := os.environ.get("AIRFLOW_CHAOS_HEARTBEAT"):  # the setting itself takes only whole seconds
        supervisor.MIN_HEARTBEAT_INTERVAL = float(heartbeat)
    wrap(supervisor.WatchedSubprocess, "_service_subprocess", service)


def _parse(original: Original, what: Any, *args: Any, **kwargs: Any) -> Any:
    # Before the DAG file is parsed, so that its top-level code sees the lane too.
    lane = execution.begin(what.ti)
    run = what.ti_context.dag_run
    if run.logical_date:
        run.logical_date -= timedelta(microseconds=lane["date_offset"])
    return original(what, *args, **kwargs)


def _run(original: Original, ti: Any, *args: Any, **kwargs: Any) -> Any:
    state, message, error = original(ti, *args, **kwargs)
    if state in ("failed", "up_for_retry"):
        execution.report_failure(error or "The task failed without an exception")
    return state, message, error


def _evaluate_retry_policy(original: Original, *args: Any, **kwargs: Any) -> Any:
    decision = original(*args, **kwargs)
    if decision is not None and decision.action.name == "FAIL":
        channel.ask("policy_forbids_retry")
    return decision


def _push_xcom(original: Original, ti: Any, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
    execution.report_xcom(key, value)
    return original(ti, key, value, *args, **kwargs)

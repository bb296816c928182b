"""Hooks in Airflow 2's task process."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from . import channel, execution
from .patching import wrap

Original = Callable[..., Any]
_EARLIER_RUNS = re.compile(r"prev_\w+_success|get_previous_")
_date_offset = timedelta()


def _is_airflow_2() -> bool:
    """Airflow 3 has the same modules, but runs tasks elsewhere."""
    return str(sys.modules["airflow"].__version__).startswith("2.")


def patch_task_command(command: Any) -> None:
    if _is_airflow_2():
        wrap(command, "_run_raw_task", _run_raw_task)


def patch_task_instance(models: Any) -> None:
    if not _is_airflow_2():
        return
    wrap(models, "_execute_task", execution.run_code)
    wrap(models, "_get_template_context", _template_context)
    wrap(models.TaskInstance, "handle_failure", _handle_failure)
    wrap(models.TaskInstance, "xcom_push", _push_xcom)
    wrap(models.TaskInstance, "xcom_pull", execution.pull_xcom)


def _run_raw_task(original: Original, args: Any, ti: Any) -> Any:
    from airflow.utils.cli import get_dag

    global _date_offset
    _date_offset = timedelta(microseconds=execution.begin(ti)["date_offset"])
    # The parent parsed the DAG before it had a lane, so top-level code has seen only placeholders.
    ti.task = get_dag(args.subdir, args.dag_id).get_task(args.task_id)
    # Airflow 2 looks earlier runs up for every context, so only the DAG's text shows whether they are used.
    templates = [getattr(ti.task, name, "") for name in ti.task.template_fields]
    if _EARLIER_RUNS.search(Path(ti.task.dag.fileloc).read_text(errors="replace") + repr(templates)):
        channel.ask("reads_other_runs")
    return original(args, ti)


def _template_context(original: Original, **kwargs: Any) -> Any:
    """The stored date stays as it is, since the ORM would write a changed one back."""
    context = original(**kwargs)
    if _date_offset:
        date = context["logical_date"] - _date_offset
        text = date.isoformat()
        context.update(logical_date=date, execution_date=date, ts=text)
        context["ts_nodash_with_tz"] = text.replace("-", "").replace(":", "")
        context["dag_run"] = _WithDate(context["dag_run"], date)
    return context


class _WithDate:
    def __init__(self, run: Any, date: Any) -> None:
        self._run = run
        self.logical_date = self.execution_date = date

    def __getattr__(self, name: str) -> Any:
        return getattr(self._run, name)


def _handle_failure(original: Original, ti: Any, error: Any, *args: Any, **kwargs: Any) -> Any:
    if execution.owns_task():  # the scheduler and the DAG processor call it too
        execution.report_failure(error, kwargs.get("force_fail", False))
    return original(ti, error, *args, **kwargs)


def _push_xcom(original: Original, ti: Any, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
    if execution.in_task():
        execution.report_xcom(key, value)
    return original(ti, key, value, *args, **kwargs)

"""Adjusts each DAG as Airflow loads it. The user's files stay as they are."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from . import channel, execution
from .patching import wrap

CALLBACK_KINDS = ("retry", "failure", "success")
adjusting = True  # the inspector wants DAGs as they were written


def patch_dag_bag(module: Any) -> None:
    if "DagBag" in vars(module):  # from 3.2, the old module only forwards to the new one
        wrap(module.DagBag, "bag_dag", _bag_dag)


def callbacks_of(task: Any, kind: str) -> list[Any]:
    declared = getattr(task, f"on_{kind}_callback", None) or []
    return list(declared) if isinstance(declared, (list, tuple)) else [declared]


def _bag_dag(original: Callable[..., Any], bag: Any, dag: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(bag, dag, *args, **kwargs)
    if adjusting:
        # The limit protects a warehouse that runs share, and lanes share none. `overlap` honours it itself.
        dag.max_active_runs = max(dag.max_active_runs, 1024)
        dag.is_paused_upon_creation = False
        dag.max_consecutive_failed_dag_runs = 0  # or our faults would pause it
        if getattr(dag, "allowed_run_types", None):
            dag.allowed_run_types = None  # a manual run stands in for a scheduled one
        for task in dag.tasks:
            if getattr(task, "trigger_dag_id", None) and getattr(task, "wait_for_completion", False):
                task.poke_interval = 1  # it sleeps this long, a minute by default, before each look at the other run
            for kind in CALLBACK_KINDS:
                if declared := callbacks_of(task, kind):
                    setattr(task, f"on_{kind}_callback", [_observed(callback, kind) for callback in declared])
    return result


def _observed(callback: Callable[[Any], Any], kind: str) -> Callable[[Any], Any]:
    @functools.wraps(callback, updated=())
    def observed(context: Any) -> Any:
        # The DAG processor calls those of a task that died, for several lanes in one process.
        if not execution.owns_task():
            execution.join(context["ti"])
        channel.ask("callback", kind=kind)
        try:
            return callback(context)
        finally:
            with contextlib.suppress(OSError):
                channel.ask("callback_done")

    return observed

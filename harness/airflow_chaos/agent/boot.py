"""What every Python process of the stack runs first, through a `sitecustomize` that the harness writes."""

from __future__ import annotations

import importlib

from . import files, guard
from .patching import after_import


def install() -> None:
    guard.install()
    files.install()
    # Each hook is imported only if its part of Airflow is, so a task's plain Python subprocess stays quick.
    for airflow_module, hooks, function in (
        ("airflow.sdk.execution_time.task_runner", "tasks", "patch_task_runner"),
        ("airflow.sdk.execution_time.supervisor", "tasks", "patch_supervisor"),
        ("airflow.models.taskinstance", "tasks_v2", "patch_task_instance"),
        ("airflow.cli.commands.task_command", "tasks_v2", "patch_task_command"),
        ("airflow.sdk.execution_time.context", "variables", "patch_sdk"),
        ("airflow.models.variable", "variables", "patch_model"),
        ("airflow.models.dagbag", "dags", "patch_dag_bag"),
        ("airflow.dag_processing.dagbag", "dags", "patch_dag_bag"),
        ("airflow.dag_processing.manager", "processor", "patch_manager"),
        ("airflow.jobs.scheduler_job_runner", "scheduler", "patch_runner"),
        ("airflow.ti_deps.deps.not_in_retry_period_dep", "scheduler", "patch_retry_dependency"),
        ("airflow.jobs.triggerer_job_runner", "triggers", "patch_trigger_runner"),
    ):
        _hook(airflow_module, hooks, function)


def _hook(airflow_module: str, hooks: str, function: str) -> None:
    after_import(
        airflow_module, lambda module: getattr(importlib.import_module(f".{hooks}", __package__), function)(module)
    )

"""Does once, before the workers fork, what every task would otherwise do for itself."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import sys
from collections.abc import Iterable
from typing import Any

_IMPORTED_BY_EVERY_TASK = (
    "jinja2.ext",
    "airflow.api_fastapi.auth.managers.models.resource_details",
    "airflow.providers.common.compat.assets",
    "airflow.providers.common.io.assets.file",
    "airflow.providers.postgres.assets.postgres",
    "airflow.sdk._shared.logging.factory",
    "airflow.sdk._shared.logging.remote",
    "airflow.sdk.definitions.asset.metadata",
    "airflow.sdk.definitions.retry_policy",
    "airflow.sdk.execution_time.cache",
    "airflow.sdk.lineage",
    "airflow.cli.commands.task_command",
    "airflow.jobs.local_task_job_runner",
    "airflow.task.task_runner.standard_task_runner",
)


def preload(modules: Iterable[str]) -> None:
    for name in modules:
        with contextlib.suppress(Exception):  # not in this version; a task that needs it reports the error
            importlib.import_module(name)
    gc.freeze()  # keeps these pages shared with every fork


def warm_up(modules: Iterable[str]) -> None:
    """`modules` are those that the DAGs import."""
    if "airflow.sdk.execution_time.task_runner" in sys.modules:
        _build_validators_once()
    preload((*_IMPORTED_BY_EVERY_TASK, *modules))


def _build_validators_once() -> None:
    """Each task builds the same five pydantic validators, which takes a sixth of its time."""
    from pydantic import JsonValue, TypeAdapter

    comms: Any = sys.modules["airflow.sdk.execution_time.comms"]
    runner: Any = sys.modules["airflow.sdk.execution_time.task_runner"]
    kinds: list[Any] = [comms.ToTask, JsonValue]
    built: list[tuple[Any, Any]] = [(kind, TypeAdapter(kind)) for kind in kinds]

    @functools.wraps(TypeAdapter, updated=())
    def adapter(kind: Any, **options: Any) -> Any:
        ready = (adapter for known, adapter in built if known is kind and not options)
        return next(ready, None) or TypeAdapter(kind, **options)

    comms.TypeAdapter = runner.TypeAdapter = adapter

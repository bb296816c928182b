"""Hooks in the DAG processor's manager. They change which file is parsed when, never how."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .patching import wrap

SERVED = "AIRFLOW_CHAOS_SERVED"  # a JSON file: the paths of the DAG files that scenarios need, or null for all


def patch_manager(module: Any) -> None:
    kind = module.DagFileProcessorManager
    wrap(kind, "start_new_processes" if hasattr(kind, "start_new_processes") else "_start_new_processes", _start)


def _start(original: Callable[..., None], manager: Any) -> None:
    _requeue_callbacks(manager)
    _pass_over_unneeded(manager)
    original(manager)


def _requeue_callbacks(manager: Any) -> None:
    """A callback that arrives while its file is being processed waits for the next parse, which here never comes."""
    for file in set(manager._callback_to_execute) - set(manager._processors):
        for request in manager._callback_to_execute.pop(file):
            manager._add_callback_to_queue(request)


def _pass_over_unneeded(manager: Any) -> None:
    """Airflow queues them again whenever it is idle, so one is parsed as soon as a scenario needs it."""
    queue = manager._file_queue if hasattr(manager, "_file_queue") else manager._file_path_queue
    served = json.loads(Path(os.environ[SERVED]).read_bytes())
    if served is None:
        return
    needed, remove = set(served), queue.pop if isinstance(queue, dict) else queue.remove
    for file in list(queue):
        if file not in manager._callback_to_execute:
            path = Path(getattr(file, "absolute_path", file))
            if needed.isdisjoint(map(str, (path, *path.parents))):  # a parent may be a zip file
                remove(file)

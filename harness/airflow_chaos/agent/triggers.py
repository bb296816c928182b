"""The hook in the triggerer. It has one environment for all runs, so DAGs that defer take turns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import execution
from .patching import wrap


def patch_trigger_runner(module: Any) -> None:
    wrap(module.TriggerRunner, "run_trigger", _run_trigger)


async def _run_trigger(
    original: Callable[..., Any], runner: Any, trigger_id: int, trigger: Any, *args: Any, **kwargs: Any
) -> Any:
    if trigger.task_instance is not None:
        execution.join(trigger.task_instance)
    return await original(runner, trigger_id, trigger, *args, **kwargs)

"""Gives each lane Variables of its own, so that a watermark kept in one does not leak between scenarios."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import channel, execution
from .image_home import moved_to
from .patching import wrap

SEEDS = "AIRFLOW_CHAOS_VARIABLES"  # a JSON file with the values from chaos.yaml
Original = Callable[..., Any]
_one_at_a_time = threading.RLock()  # or one thread takes away what another has been offered


def patch_sdk(context: Any) -> None:
    wrap(context, "_get_variable", _get)
    wrap(context, "_set_variable", _set)
    wrap(context, "_delete_variable", _delete)
    if hasattr(context, "_async_get_variable"):
        wrap(context, "_async_get_variable", _get_async)
        wrap(context, "_async_set_variable", _set_async)


def patch_model(models: Any) -> None:
    wrap(models.Variable, "get_variable_from_secrets", _get)
    if hasattr(models.Variable, "_set"):  # Airflow 2; in Airflow 3 these pass to the SDK
        wrap(models.Variable, "set", _set)
        wrap(models.Variable, "update", _update)
        wrap(models.Variable, "delete", _delete)


@contextlib.contextmanager
def _offered(key: str) -> Iterator[None]:
    """Airflow's own lookup finds the value in the environment, and decodes and masks it as usual."""
    if execution.in_task():
        value = channel.ask("get_variable", key=key)["value"]
    else:
        value = json.loads(Path(os.environ[SEEDS]).read_bytes()).get(key)
    name = f"AIRFLOW_VAR_{key.upper()}"
    before = os.environ.get(name)
    if value is not None:
        os.environ[name] = moved_to(os.environ["AIRFLOW_HOME"], value)
    try:
        yield
    finally:
        os.environ.pop(name, None)
        if before is not None:
            os.environ[name] = before


def _get(original: Original, key: str, *args: Any, **kwargs: Any) -> Any:
    with _one_at_a_time, _offered(key):
        return original(key, *args, **kwargs)


async def _get_async(original: Original, key: str, *args: Any, **kwargs: Any) -> Any:
    with _offered(key):
        return await original(key, *args, **kwargs)


def _set(
    original: Original, key: str, value: Any, description: Any = None, serialize_json: bool = False, **_: Any
) -> None:
    if execution.in_task():  # a write while a DAG is parsed would reach every lane
        channel.ask("set_variable", key=key, value=json.dumps(value, indent=2) if serialize_json else str(value))


def _update(original: Original, key: str, value: Any, serialize_json: bool = False, **_: Any) -> None:
    _set(original, key, value, serialize_json=serialize_json)


async def _set_async(*args: Any, **kwargs: Any) -> None:
    _set(*args, **kwargs)


def _delete(original: Original, key: str, **_: Any) -> None:
    if execution.in_task():
        channel.ask("set_variable", key=key, value=None)

"""`variables` in chaos.yaml. Airflow holds each Variable as text, and any other value as its JSON."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from airflow_chaos.errors import InputError
from airflow_chaos.scenario.files import read_within
from airflow_chaos.scenario.mistakes import Mistake
from airflow_chaos.scenario.paths import locate
from airflow_chaos.scenario.values import typed


def read_variables(written: Any, info: ValidationInfo) -> Any:
    if isinstance(written, str | Path):
        return _from_file(locate(Path(written), info))
    if not isinstance(written, dict):
        return written
    return {
        name: json.dumps(typed(value)) if isinstance(value, dict | list) else value for name, value in written.items()
    }


def _from_file(file: Path) -> dict[str, str]:
    try:
        found = json.loads(read_within(file, megabytes=10), object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise Mistake(f"{file} could not be read as JSON: {error}") from None
    except RecursionError:
        raise InputError(f"{file} is nested too deeply to be read. Flatten it.") from None
    if not isinstance(found, dict):
        raise Mistake(f"{file} must hold one JSON object, of names and values")
    return {name: _as_stored(value) for name, value in found.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is repeated. Keep one")
        found[key] = value
    return found


def _as_stored(value: Any) -> str:
    if isinstance(value, dict) and value.keys() == {"value", "description"}:  # from `airflow variables export`
        value = value["value"]
    return value if isinstance(value, str) else json.dumps(value)

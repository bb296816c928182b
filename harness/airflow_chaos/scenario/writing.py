"""A scenario as the file that a person would have written."""

import io
from datetime import datetime
from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from airflow_chaos.scenario.durations import format_duration, parse_duration
from airflow_chaos.scenario.model import At, Fault, Label, Scenario, TableExpectation, TaskExpectation, Wait
from airflow_chaos.scenario.values import Unquoted, Written, typed

_DURATIONS = ("after", "for", "delay", "finishes_within")


def to_yaml(scenario: Scenario) -> str:
    """It leaves out every default, and loads back equal."""
    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 1_000_000  # never fold a line
    yaml.dump(_written(scenario), text)
    return text.getvalue()


def _written(value: Any) -> Any:
    match value:
        case Wait(low=low, high=high):
            return _duration(low) if low == high else f"{_duration(low)}..{_duration(high)}"
        case Fault():
            keys = _keys(value)
            kind, target, task = keys.pop("kind"), keys.pop("target"), keys.pop("task", None)
            return {kind: target if task is None else _on_one_line({"task": task})} | keys
        case At(task=str(task)):
            keys = {key: item for key, item in _keys(value).items() if key not in ("dag", "map_index")}
            return _on_one_line(keys | {"task": _written(str(Label(value.dag, task, value.map_index)))})
        case At() | TaskExpectation() | TableExpectation():
            return _on_one_line(_keys(value))
        case Written():
            return _keys(value)
        case dict():
            return {_written(key): _written(item) for key, item in value.items()}
        case tuple() | list():
            items = [_written(item) for item in value]
            return items if any(isinstance(item, dict) for item in items) else _on_one_line(items)
        case datetime():
            return value.date() if value.isoformat().endswith("T00:00:00+00:00") else value
        case str() if not value.isprintable() or typed(Unquoted(value)) != value or value.startswith(("?", ":")):
            return DoubleQuotedScalarString(value)
    return value


def _keys(model: Written) -> dict[str, Any]:
    keys = {}
    for name, field in type(model).model_fields.items():
        key, value = field.alias or name, getattr(model, name)
        if value != field.get_default(call_default_factory=True):
            keys[key] = _duration(value) if key in _DURATIONS else _written(value)
    if len(keys.get("known_failure", ())) == 1:
        keys["known_failure"] = keys["known_failure"][0]
    return keys


def _duration(seconds: float) -> str:
    text = format_duration(seconds)
    return text if parse_duration(text) == seconds else f"{Decimal(repr(seconds)):f}s"


def _on_one_line(items: dict[str, Any] | list[Any]) -> Any:
    flow = CommentedMap(items) if isinstance(items, dict) else CommentedSeq(items)
    flow.fa.set_flow_style()
    return flow

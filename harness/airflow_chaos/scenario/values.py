"""The kinds of value that both files share, and the forms in which people write each.

A YAML file gives every scalar as the text that was typed, and the field decides what it means. So `3.10` stays a
version and `007` a task id.
"""

import json
import math
import re
from collections.abc import Collection
from datetime import UTC, date, datetime
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, WithJsonSchema, model_validator

from airflow_chaos.frozen import Frozen
from airflow_chaos.scenario.durations import parse_duration
from airflow_chaos.scenario.mistakes import Mistake

T = TypeVar("T")

_BOOLEANS = {"true": True, "True": True, "TRUE": True, "yes": True, "Yes": True}
_BOOLEANS |= {"false": False, "False": False, "FALSE": False, "no": False, "No": False}  # NO is Norway
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?)\s*(?:([kmg])i?)?b?", re.IGNORECASE)


class Unquoted(str):
    """A scalar that was written without quotes, so it may be a number or a boolean."""


def typed(value: Any) -> Any:
    """For free-form data such as `conf`, where no field says what a scalar means."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [typed(item) for item in value]
    if isinstance(value, Unquoted):
        is_number = _JSON_NUMBER.fullmatch(value) and math.isfinite(float(value))  # 1234e567 is a commit's hash
        return json.loads(value) if is_number else _BOOLEANS.get(value, str(value))
    return value.isoformat() if isinstance(value, date) else value


class Written(Frozen):
    """A part of a file. An unknown key is a mistake, and a key with no value is as if left out."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, written: Any) -> Any:
        if not isinstance(written, dict | None):
            return cls._from_text(written)
        keys = {field.alias or name for name, field in cls.model_fields.items()}
        return cls._from_keys(
            {key: value for key, value in (written or {}).items() if value is not None or key not in keys}
        )

    @classmethod
    def _from_keys(cls, written: dict[str, Any]) -> dict[str, Any]:
        """Turns the short forms that a file may use into fields."""
        return written

    @classmethod
    def _from_text(cls, written: Any) -> Any:
        return written


def as_list(written: Any) -> Any:
    return [written] if isinstance(written, str | int | float | date) else written


def as_text(written: Any) -> Any:
    return json.dumps(written) if isinstance(written, bool) else "" if written is None else written


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise Mistake(f"expected {expected}, not", text)
        return text

    return AfterValidator(check)


def one_of(choices: Collection[str], what: str) -> AfterValidator:
    def check(name: str) -> str:
        if name not in choices:
            raise Mistake(f"unknown {what}", name, choices)
        return name

    return AfterValidator(check)


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise Mistake("expected a duration longer than 0s")
    return seconds


def parse_moment(written: Any) -> datetime:
    try:
        moment = datetime.fromisoformat(str(written).removesuffix("UTC").strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise Mistake("expected a date such as 2026-03-02 or 2026-03-02T06:00+01:00, not", written) from None


def _size(written: Any) -> int:
    if size := _SIZE.fullmatch(str(written)):
        return int(float(size[1]) * 1024 ** " kmg".index((size[2] or " ").lower()))
    raise Mistake("expected a size such as 500 or 64KB, not", written)


def written_as(*types: str, **more: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types), **more})


Several = Annotated[tuple[T, ...], BeforeValidator(as_list)]
Text = Annotated[str, BeforeValidator(as_text), written_as("string", "number", "boolean", "null")]
Name = Annotated[str, matching(r".*\S.*", "a name"), written_as("string", "number")]
Duration = Annotated[float, BeforeValidator(parse_duration), written_as("string", "number", examples=["30s", "1h30m"])]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
Moment = Annotated[datetime, BeforeValidator(parse_moment), written_as("string", examples=["2026-03-02"])]
Size = Annotated[int, BeforeValidator(_size), written_as("string", "integer", examples=["64KB"])]

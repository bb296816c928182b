"""What is wrong with a file, in words that its author can act on."""

import difflib
import os
import reprlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

Location = tuple[str | int, ...]

_MOST_CHOICES_SHOWN = 20
_FILLED_IN = ("root", "target")  # fields that the loader derives, and nobody writes
_EXPECTED = {
    "string": "text",
    "path": "a path",
    "int": "a whole number",
    "bool": "true or false",
    "tuple": "a list",
    "dict": "keys and values",
    "model": "keys and values",
}
_BOUNDS = {"greater_than_equal": ("at least", "ge"), "less_than_equal": ("at most", "le")}
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 200


class Mistake(ValueError):
    """Reads "PROBLEM 'VALUE'. Did you mean 'CHOICE'? REMEDY". `location` leads on from the value being validated."""

    def __init__(
        self,
        problem: str,
        value: object = None,
        choices: Iterable[str] = (),
        *,
        remedy: str = "",
        location: Location = (),
    ) -> None:
        statement = problem.rstrip(".") if value is None else f"{problem} {_short.repr(value)}"
        super().__init__(" ".join(filter(None, [f"{statement}.", _suggestion(str(value), list(choices)), remedy])))
        self.location = location

    def under(self, *location: str | int) -> "Mistake":
        self.location = (*location, *self.location)
        return self


def missing_path(path: Path) -> Mistake:
    neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
    nearest = difflib.get_close_matches(path.name, neighbours, n=1)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else "Create it, or correct the path."
    return Mistake(f"{path} does not exist", remedy=remedy)


def _suggestion(value: str, choices: list[str]) -> str:
    folded = {choice.lower(): choice for choice in choices}
    # A task id without its group is far from the whole id, letter by letter.
    grouped = [choice for choice in folded if choice.endswith(f".{value.lower()}")]
    if nearest := grouped or difflib.get_close_matches(value.lower(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    more = f" and {len(choices) - _MOST_CHOICES_SHOWN} more" if len(choices) > _MOST_CHOICES_SHOWN else ""
    return f"Choose from: {', '.join(choices[:_MOST_CHOICES_SHOWN])}{more}." if choices else ""


def mistakes_in(error: ValidationError, model: type[BaseModel]) -> Iterator[Mistake]:
    for detail in error.errors():
        location = tuple(part for part in detail["loc"] if part != "[key]")
        kind, value, context = detail["type"], detail["input"], detail.get("ctx", {})
        if isinstance(context.get("error"), Mistake):
            mistake = context["error"]
        elif kind == "extra_forbidden":
            mistake = _unknown_key(str(location[-1]), _type_at(model, location[:-1]))
        elif kind == "missing":
            mistake = Mistake("this key is required", remedy="Add it, with a value.")
        elif kind == "literal_error":
            mistake = Mistake("unknown value", value, context["expected"].replace(" or ", ", ")[1:-1].split("', '"))
        elif kind in _BOUNDS:
            words, bound = _BOUNDS[kind]
            mistake = Mistake(f"expected {words} {context[bound]}, not", value)
        elif expected := _EXPECTED.get(kind.partition("_")[0]):
            mistake = Mistake(f"expected {expected}, not", "" if value is None else value)
        else:
            mistake = Mistake(str(context.get("error", detail["msg"])))
        yield mistake.under(*location)


def _unknown_key(key: str, model: type[BaseModel]) -> Mistake:
    keys = _keys(model)
    if key in model.model_fields and (alias := model.model_fields[key].alias):
        return Mistake("unknown key", key, remedy=f"Did you mean {alias!r}?")
    for name, annotation in keys.items():
        if key in _keys(annotation):
            return Mistake("unknown key", key, remedy=f"It belongs under {name!r}.")
    return Mistake("unknown key", key, [name for name in keys if name not in _FILLED_IN])


def _keys(annotation: Any) -> dict[str, Any]:
    """The type under each key, if this is a model."""
    fields = getattr(annotation, "model_fields", {})
    return {field.alias or name: _bare(field.annotation) for name, field in fields.items()}


def _bare(annotation: Any) -> Any:
    """X, from `X | None` or `Annotated[X, ...]`."""
    return _bare(get_args(annotation)[0]) if get_origin(annotation) in (Union, UnionType, Annotated) else annotation


def _type_at(annotation: Any, location: Location) -> Any:
    for part in location:
        if get_origin(annotation) is dict:
            annotation = get_args(annotation)[1]
        elif get_origin(annotation) is tuple:
            annotation = get_args(annotation)[0]
        else:
            annotation = _keys(annotation)[str(part)]
    return annotation

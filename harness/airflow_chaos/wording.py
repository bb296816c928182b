"""Small pieces of the sentences in findings, reports and plans."""

from collections.abc import Iterable, Sequence
from textwrap import shorten
from typing import TYPE_CHECKING

from airflow_chaos.scenario.durations import format_duration

if TYPE_CHECKING:
    from airflow_chaos.history import Try

_NAMES_SHOWN = 5


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def tries(number: int) -> str:
    return count(number, "try", "tries")


def quote(text: str, width: int = 100) -> str:
    line = " ".join(text.split())
    short = shorten(line, width, placeholder=" ...")
    return f"`{short if len(short) > width // 2 or short == line else line[:width] + '...'}`"


def listing(items: Iterable[str]) -> str:
    shown = list(items)
    if len(shown) > _NAMES_SHOWN + 1:
        shown[_NAMES_SHOWN:] = [f"{len(shown) - _NAMES_SHOWN} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def names(items: Iterable[str]) -> str:
    return listing(f"`{item}`" for item in items)


def listed(phrases: Sequence[str], limit: int) -> str:
    """For phrases that may hold commas, as the names of scenarios do."""
    rest = f" and {len(phrases) - limit:,} more" if len(phrases) > limit else ""
    return "; ".join(phrases[:limit]) + rest


def duration(seconds: float) -> str:
    """A measured time, without the digits that are noise."""
    return format_duration(round(seconds, 3 if seconds < 0.01 else 2 if seconds < 0.1 else 1 if seconds < 10 else 0))


def task_of(label: str) -> str:
    """`load` for `load[2]`."""
    return label.partition("[")[0]


def try_of(of: "Try") -> str:
    return f"try {of.number} of `{of.label}`"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")

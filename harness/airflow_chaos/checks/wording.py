"""Small pieces of the sentences in findings."""

from collections.abc import Iterable
from textwrap import shorten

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


def try_of(of: Try) -> str:
    return f"try {of.number} of `{of.label}`"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")

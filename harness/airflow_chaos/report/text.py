"""Makes any text, a user's included, fit to show."""

import re
from collections.abc import Iterator

# What XML forbids, what a terminal obeys, and what reverses the text around it. Tab and newline are left.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_QUOTED = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")


def printable(text: str) -> str:
    """Spells out control characters, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def quoted_parts(message: str) -> Iterator[tuple[str, bool]]:
    """Each part of a message, and whether it stood between backticks, as names and SQL do."""
    for index, part in enumerate(_QUOTED.split(message)):
        yield part, index % 2 == 1


def head(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "..."


def tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else "..." + text[-limit:]

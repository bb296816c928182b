"""Patterns for text that rightly differs between runs. Postgres and Python read them alike."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from airflow_chaos.warehouse.snapshot import RunFacts

UUID = r"[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}"

# Postgres runs LIKE several times faster than a regular expression, so hints come first: whatever matches a pattern
# is LIKE one of its hints.
TRY_HINTS = ("%ry%", "%ttempt%")

_DAY = "%Y[-/]?%m[-/]?%d"
_ZONE = r"(?:Z|\+\d\d(?::?\d\d)?|-\d\d:\d\d)?"
_FRACTION = r"(?:\d{3}){0,3}(?:[.,]\d+)?"
# Longest first, since Python takes the first alternative that matches.
_ROUNDED = (
    rf"{_DAY}[T _-]?%H[:-]?%M(?:[:-]?00)?{_ZONE}(?![:\d])",
    rf"{_DAY}[T _-]?%H(?:[:-]?00){{0,2}}{_ZONE}(?![:\d])",
    rf"{_DAY}(?!\d)",
)


def _seconds(runs: Iterable[RunFacts]) -> list[int]:
    """With one to spare at each end, for rounding."""
    spans = (range(int(run.began.timestamp()) - 1, int(run.ended.timestamp()) + 2) for run in runs)
    return sorted({second for span in spans for second in span})


def clock_pattern(runs: Sequence[RunFacts], offset: int = 0, *, loosely: bool = True) -> str:
    """Matches a time within any of the runs, as text `offset` seconds ahead of UTC or as an epoch.

    `loosely` also matches the time with no date, and the minute, hour or day, unless the runs all lie within one.
    """
    seconds = _seconds(runs)
    minutes, epochs = defaultdict(list), defaultdict(list)
    for second in seconds:
        minutes[datetime.fromtimestamp(second - second % 60 + offset, UTC)].append(f"{second % 60:02}")
        epochs[second // 100].append(f"{second % 100:02}")
    start = rf"(?:{_DAY}[T _-]?%H[:-]?%M[:-]?{'|%H:%M:' if loosely else ''})"
    options = [f"{minute.strftime(start)}{_any_of(ends, 60)}{_FRACTION}{_ZONE}" for minute, ends in minutes.items()]
    options += [rf"{head}{_any_of(ends, 100)}(?:\d{{3}}){{0,3}}(?:\.\d+)?(?!\d)" for head, ends in epochs.items()]
    for form in _ROUNDED if loosely else ():
        spellings = sorted({minute.strftime(form) for minute in minutes})
        options += spellings if len(spellings) > 1 else []
    return "|".join(options)


def clock_hints(runs: Sequence[RunFacts], offset: int = 0) -> list[str]:
    seconds = _seconds(runs)
    hours = {datetime.fromtimestamp((second + offset) // 3600 * 3600, UTC) for second in seconds}
    moments = {hour.strftime(form) for hour in hours for form in ("%%%Y%%%m%%%d%%", "%%%H:__:%%")}
    return sorted(moments | {f"%{second // 10_000}%" for second in seconds})


def timestamp_ranges(runs: Sequence[RunFacts], offset: int) -> list[tuple[str, str]]:
    """For each run, the text of its first second and of the one after its last."""
    spans = [_seconds([run]) for run in runs]
    return [(_spell(span[0] + offset), _spell(span[-1] + 1 + offset)) for span in spans]


def _spell(second: int) -> str:
    return f"{datetime.fromtimestamp(second, UTC):%Y-%m-%d %H:%M:%S}"


def _any_of(pairs: list[str], all_: int) -> str:
    return r"\d\d" if len(pairs) == all_ else f"(?:{'|'.join(pairs)})"


def find_offset(text: str, run: RunFacts) -> int:
    """If the text holds a time of the run in some other time zone, how far that zone is ahead of UTC."""
    found = re.search(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", text)
    try:
        moment = datetime.fromisoformat(found[0] if found else "").replace(tzinfo=UTC)
    except ValueError:
        return 0
    offset = round((moment - run.ended.astimezone(UTC)) / timedelta(minutes=15)) * 900
    return offset if abs(offset) <= 14 * 3600 and moment.timestamp() - offset in _seconds([run]) else 0


def try_numbers(runs: Iterable[RunFacts]) -> str:
    return "|".join(sorted({str(number) for run in runs for number in run.tries}))


def try_pattern(runs: Iterable[RunFacts]) -> str:
    """Matches such as `attempt=2` and `"try_number": 2`. Its group is all but the number."""
    word = r"(?<![A-Za-z])(?:[Tt]ry|[Aa]ttempt)(?:[_ ]?(?:[Nn]umber|num|no))?"
    return rf"""({word}["':=# _-]{{0,4}})(?:{try_numbers(runs)})(?!\d)"""


def volatile_pattern(runs: Sequence[RunFacts]) -> str:
    return f"{clock_pattern(runs)}|{try_pattern(runs)}"

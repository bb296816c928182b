"""What the names of columns, tables and files suggest. A name alone never gets a value ignored."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from airflow_chaos.warehouse.volatile_text import UUID

_MOMENT = r"\d{4}-?\d\d-?\d\d[T _-]?\d\d[:_-]?\d\d[:_-]?\d\d(?:\.?\d{3,9})?"


def words(name: str) -> list[str]:
    return [word for word in re.split(r"[\W_]+", re.sub(r"([a-z])([A-Z])", r"\1_\2", name).lower()) if word]


def did_you_mean(name: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {nearest}?" for nearest in get_close_matches(name, list(known), 1, 0))


def is_identifier(column: str) -> bool:
    endings = {"id", "key", "sk", "fk", "pk", "ref", "uuid", "guid", "pid", "txid", "xid", "seq"}
    parts = words(column)
    return bool(parts) and (parts[-1] in endings or parts[0] in ("id", "fk", "sk"))


def is_duration(column: str) -> bool:
    return not {"duration", "elapsed", "took", "runtime", "latency"}.isdisjoint(words(column))


def is_try_number(column: str) -> bool:
    # Not `attempts` or `retry_count`: those count something, and may count it twice.
    return bool(re.search(r"(^|_)(try|attempt)(_?(number|num|no|nr|id))?$", "_".join(words(column))))


def is_update_time(column: str) -> bool:
    return any(word.startswith(("update", "modif")) for word in words(column))


def refers_to(column: str, table: str, key: str) -> bool:
    """Such as `customer_id` for `dim_customers.id`, or `customer_sk` for any table's `customer_sk`."""
    if column == key:
        return len(words(key)) > 1
    stem = words(column)[:-1] if is_identifier(column) else words(column)
    if not stem or not words(table) or (not is_identifier(column) and len(stem) > 1):
        return False
    forms = {f"{stem[-1]}s", f"{stem[-1]}es", f"{stem[-1][:-1]}ies"}
    return words(table)[-1] in (forms | {stem[-1]} if is_identifier(column) else forms)


def is_staging_table(name: str) -> bool:
    marks = {"tmp", "temp", "stg", "stage", "staging", "scratch", "swap", "backup", "bak"}
    parts = [word.rstrip("0123456789") for word in words(name)]
    return not marks.isdisjoint(parts) or parts[-1:] in (["new"], ["old"])


def _pieces(name: str) -> list[str]:
    return re.findall(rf"{UUID}|{_MOMENT}|tmp[a-z0-9_]{{8}}(?![a-z0-9_])|<[^<>]*>|[^\W_]+|.", name, re.DOTALL)


def shared_pattern(one: str, other: str) -> str | None:
    """A pattern for two names that differ only in parts that look generated, such as a time or a random id."""
    ours, theirs = _pieces(one), _pieces(other)
    if len(ours) != len(theirs):
        return None
    pattern = ""
    for a, b in zip(ours, theirs, strict=True):
        if a == b:
            pattern += re.escape(a)
        elif re.fullmatch(UUID, a) and re.fullmatch(UUID, b):
            pattern += UUID
        elif re.fullmatch(_MOMENT, a) and re.fullmatch(_MOMENT, b):
            pattern += _MOMENT
        elif a.startswith("tmp") and b.startswith("tmp"):
            pattern += r"tmp\w+"
        elif a.isalnum() and b.isalnum() and (len(a) == len(b) > 3 or re.search(r"\d", a + b)):
            pattern += r"[^\W_]+"
        else:
            return None
    return pattern


def learn_patterns(first: Collection[str], second: Collection[str]) -> tuple[dict[str, tuple[str, str]], list[str]]:
    """For each name that only `second` has: its twin in `first`, and their pattern. Then the names with no twin."""
    ours, theirs = dict.fromkeys(first), dict.fromkeys(second)
    spare = [name for name in ours if name not in theirs]
    twins, alone = {}, []
    for name in [name for name in theirs if name not in ours]:
        options = [(pattern, other) for other in spare if (pattern := shared_pattern(name, other))]
        if options:
            pattern, twin = min(options, key=lambda option: option[0].count("+"))
            twins[name] = twin, pattern
            spare.remove(twin)
        else:
            alone.append(name)
    return twins, alone + spare


def group_by_pattern(names: Iterable[str], patterns: Iterable[str]) -> dict[str, list[str]]:
    """Each name goes to the narrowest pattern that it matches."""
    groups: dict[str, list[str]] = {pattern: [] for pattern in sorted(patterns, key=lambda text: text.count("+"))}
    for name in names:
        if found := next((pattern for pattern in groups if re.fullmatch(pattern, name)), None):
            groups[found].append(name)
    return groups

"""Durations as people write them. In the models, every duration is a number of seconds."""

import re
from decimal import Decimal

_UNITS = {
    name: Decimal(seconds)
    for seconds, names in {
        "0.001": "ms msec millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
    }.items()
    for name in names.split()
}
_NUMBER = r"\d{1,12}(?:\.\d+)?|\.\d+"
_PART = rf"({_NUMBER})\s*([a-z]+)\s*"


def parse_duration(written: str | float) -> float:
    """Seconds, from `300`, `5m`, `5 min` or `1h30m`. Raises ValueError."""
    text = f"{Decimal(repr(written)):f}" if isinstance(written, float) else str(written).strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f"{written!r} is not a duration. Write one such as 30s, 5m or 1h30m.")
    return float(sum(Decimal(number) * _UNITS[unit] for number, unit in parts))


def format_duration(seconds: float) -> str:
    """Such as `5m`, `1h30m` or `0.2s`, to the millisecond."""
    minutes, milliseconds = divmod(round(abs(seconds) * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m"), (milliseconds / 1000, "s")]
    text = "".join(f"{amount:.12g}{unit}" for amount, unit in parts if amount)
    return f"-{text}" if text and seconds < 0 else text or "0s"

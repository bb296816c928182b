"""Replaces text that rightly differs between runs, such as a run id, by its placeholder."""

from collections.abc import Mapping


def longest_first(aliases: Mapping[str, str]) -> list[tuple[str, str]]:
    """One run id may begin with another."""
    return sorted(((text, name) for text, name in aliases.items() if text), key=lambda alias: -len(alias[0]))


def replace_aliases(text: str, aliases: Mapping[str, str]) -> str:
    for alias, placeholder in longest_first(aliases):
        text = text.replace(alias, placeholder)
    return text

"""Keeps secrets out of logs, histories and reports."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from airflow_chaos.results import Results, ScenarioResult

MASK = "***"
# As in Airflow: hiding every "1" or "dev" would ruin a log and protect nothing.
SHORTEST_SECRET = 5

_NAME = r"(?:pass(?:word|wd|phrase)|pwd|secret|token|signature|(?:api|access|account|fernet|private|secret)[_-]?key)"
_SECRET_NAME = re.compile(rf"(?:{_NAME}|authorization)$", re.IGNORECASE)
_BARE = r"""[^\s"'\\&;,)]+"""
# Each pattern's first group is kept, and the rest of its match is the secret.
_PATTERNS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"""(://[^\s:/"\\]{0,200}:)[^\s/"\\]+(?=@)""",
        r"""(authorization\\?["']?[ ]*[:=][ ]*\\?["']?(?:basic|bearer|token)[ ]+)[\w.~+/=-]+""",
        r"(\bbearer[ ]+)(?![a-z]{1,15}\b(?![.-]\w))[\w.~+/=-]+",
        rf"""({_NAME}(?:["']?[ ]*[:=][ ]*|(?<=password)[ ]+)')(?:[^'\\\n]|\\.|'')+(?=')""",
        rf"""({_NAME}["']?[ ]*[:=][ ]*")(?:[^"\\\n]|\\.)+(?=")""",
        rf"""({_NAME}(?:\\")?[ ]*[:=][ ]*\\")[^"\\\n]+(?=\\")""",
        rf"""({_NAME}=)(?!=)[^\s"'\\&;]+""",
        rf"((?:password[ ]+=|password:|api[_-]?key:|-token:|--{_NAME})[ ]+)(?!excluded\.|%s|%\(|\$\d){_BARE}",
    )
)
# One of these is in every match, and looking for them costs far less than the patterns do.
_HINTS = ("://", "pass", "pwd", "secret", "token", "signature", "key", "bearer", "authorization")

_JSON_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_JSON_MEMBER = re.compile(rf"(?P<first>{_JSON_STRING})(?:(?P<colon>\s*:\s*)(?P<value>{_JSON_STRING})?)?")
# A history maps task ids to these, and `refresh_token` is a fine name for a task.
_FINAL_STATES = frozenset({"success", "failed", "skipped", "upstream_failed", "removed", "none"})


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {
            spelling
            for secret in secrets
            if len(secret) >= SHORTEST_SECRET
            for spelling in (secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1])
        }
        self._secrets = sorted(spellings, key=len, reverse=True)

    def mask(self, text: str) -> str:
        """In JSON and JSON Lines only string values change, so the result parses and has the same shape."""
        if _is_json(text):
            return _JSON_MEMBER.sub(self._mask_member, text)
        lines = text.split("\n")
        if any(map(_is_json, lines)):
            return "\n".join(map(self.mask, lines))
        return self._mask_plain(text)

    def _mask_plain(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        lowered = text.lower()
        if any(hint in lowered for hint in _HINTS):
            for pattern in _PATTERNS:
                text = pattern.sub(rf"\1{MASK}", text)
        return text

    def _mask_member(self, match: re.Match[str]) -> str:
        first, colon, value = match.group("first", "colon", "value")
        if not colon:
            return self._mask_json_string(first)
        if not value:
            return match[0]
        if _SECRET_NAME.search(first[1:-1]) and value[1:-1] not in _FINAL_STATES:
            return f'{first}{colon}"{MASK}"'
        return first + colon + self._mask_json_string(value)

    def _mask_json_string(self, literal: str) -> str:
        text = json.loads(literal) if "\\" in literal else literal[1:-1]
        masked = self._mask_plain(text)
        return literal if masked == text else json.dumps(masked)


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


mask_patterns = Masker(())._mask_plain


def mask_results(results: Results) -> Results:
    """Applies the patterns to every text, and hides settings and sample cells that have a secret's name."""
    settings = {
        name: MASK if _SECRET_NAME.search(name) else mask_patterns(value) for name, value in results.settings.items()
    }
    scenarios = tuple(_mask_scenario(scenario.model_dump_json()) for scenario in results.scenarios)
    notices = tuple(map(mask_patterns, results.notices))
    return results.model_copy(update={"settings": settings, "notices": notices, "scenarios": scenarios})


@lru_cache(maxsize=4096)  # results.json is written again each time a scenario ends
def _mask_scenario(serialised: str) -> ScenarioResult:
    return ScenarioResult.model_validate(_mask_tree(json.loads(serialised)))


def _mask_tree(node: Any) -> Any:
    if isinstance(node, str):
        return mask_patterns(node)
    if isinstance(node, list):
        return [_mask_tree(item) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("duplicated_samples"), list):
        _mask_secret_columns(node)
    return {key: _mask_tree(value) for key, value in node.items()}


def _mask_secret_columns(table: dict[str, Any]) -> None:
    secret = {index for index, column in enumerate(table["columns"]) if _SECRET_NAME.search(column)}
    for sample in table["duplicated_samples"] + table["missing_samples"] + table["changed_samples"]:
        for row in filter(None, (sample["row"], sample["clean_row"])):
            row[:] = [MASK if index in secret and cell else cell for index, cell in enumerate(row)]

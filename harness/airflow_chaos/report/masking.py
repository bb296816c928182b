"""Keeps secrets out of logs, histories and reports."""

import json
import re
import weakref
from collections.abc import Iterable
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus

from pydantic import BaseModel
from pydantic_core import to_json

from airflow_chaos.dagspec import DagSpec
from airflow_chaos.evidence import Row, TableComparison
from airflow_chaos.history import Try
from airflow_chaos.results import Results, ScenarioResult
from airflow_chaos.scenario.model import Expect, Fault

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
_HINTS = re.compile("://|pass|pwd|secret|token|signature|key|bearer|authorization")

_JSON_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_JSON_MEMBER = re.compile(rf"(?P<first>{_JSON_STRING})(?:(?P<colon>\s*:\s*)(?P<value>{_JSON_STRING})?)?")

# Checks match these against each other. A password such as `postgres` must not rename the task `load_postgres`.
_NAMING_FIELDS = frozenset({
    "type", "name", "dag", "run", "role", "task", "tasks", "table", "shape", "target", "contacts", "service", "method",
    "kind", "point", "state", "states", "run_state", "outcome", "status", "change", "by", "verdict", "code",
    "known_failure", "tags", "airflow_version",
})  # fmt: skip
_ONLY_NAMES = (Try, DagSpec, Fault, Expect)

M = TypeVar("M", bound=BaseModel)


def mask_patterns(text: str) -> str:
    if _HINTS.search(text.lower()):
        for pattern in _PATTERNS:
            text = pattern.sub(rf"\1{MASK}", text)
    return text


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

    def mask_model(self, model: M) -> M:
        """An event or a result, with its names intact. It is the same object if it holds no secret."""
        if type(model) in _ONLY_NAMES:
            return model
        changed = {}
        for field, value in vars(model).items():
            if value and type(value) not in (int, float):
                masked = self._mask_field(field, value)
                if masked is not value and masked != value:
                    changed[field] = masked
        model = model.model_copy(update=changed) if changed else model
        return cast("M", _without_secret_columns(model)) if isinstance(model, TableComparison) else model

    def _mask_field(self, field: str, value: Any) -> Any:
        if field == "conf":
            return json.loads(self.mask(to_json(value).decode()))
        if isinstance(value, str):
            return mask_patterns(value) if field in _NAMING_FIELDS else self._mask_plain(value)
        if isinstance(value, tuple):
            return tuple(self._mask_field(field, item) for item in value)
        if isinstance(value, dict):
            return {key: self._mask_field(field, item) for key, item in value.items()}
        return self.mask_model(value) if isinstance(value, BaseModel) else value

    def _mask_plain(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return mask_patterns(text)

    def _mask_member(self, match: re.Match[str]) -> str:
        first, colon, value = match.group("first", "colon", "value")
        if not colon:
            return self._mask_json_string(first)
        if not value:
            return match[0]
        if _SECRET_NAME.search(first[1:-1]):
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


_BY_PATTERNS = Masker(())
_masked: dict[int, ScenarioResult | None] = {}  # by the id of a living scenario; None if it holds no secret


def mask_results(results: Results) -> Results:
    """Applies the patterns to every text, and hides settings and sample cells that have a secret's name."""
    settings = {
        name: MASK if _SECRET_NAME.search(name) else mask_patterns(value) for name, value in results.settings.items()
    }
    scenarios = tuple(map(_mask_once, results.scenarios))
    notices = tuple(map(mask_patterns, results.notices))
    return results.model_copy(update={"settings": settings, "notices": notices, "scenarios": scenarios})


def _mask_once(scenario: ScenarioResult) -> ScenarioResult:
    """results.json is written again and again as a suite runs."""
    if id(scenario) not in _masked:
        masked = _BY_PATTERNS.mask_model(scenario)
        _masked[id(scenario)] = None if masked is scenario else masked
        weakref.finalize(scenario, _masked.pop, id(scenario))
    return _masked[id(scenario)] or scenario


def _without_secret_columns(table: TableComparison) -> TableComparison:
    secret = {index for index, column in enumerate(table.columns) if _SECRET_NAME.search(column)}

    def hide(row: Row | None) -> Row | None:
        return row and tuple(MASK if index in secret and cell else cell for index, cell in enumerate(row))

    samples = {
        kind: tuple(it.model_copy(update={"row": hide(it.row), "clean_row": hide(it.clean_row)}) for it in own)
        for kind, own in table
        if kind.endswith("_samples")
    }
    return table.model_copy(update=samples) if secret else table

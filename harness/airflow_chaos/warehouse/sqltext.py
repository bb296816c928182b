"""What a statement's text says about transactions. Whether it wrote is for Postgres to say."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache

LONGEST = 4000  # characters kept of a statement


class Kind(IntEnum):
    BEGIN = auto()
    COMMIT = auto()
    ROLLBACK = auto()
    SAVEPOINT = auto()  # and RELEASE, and ROLLBACK TO
    INERT = auto()  # changes no data, and may behave otherwise inside a transaction block
    READ = auto()  # a query that calls no function of the user's
    CHANGE = auto()  # its tag counts the rows that it changed
    COPY = auto()
    ROUTINE = auto()  # a CALL, or a DO that mentions a way to commit
    STANDALONE = auto()  # writes, and cannot run inside a transaction block
    OTHER = auto()


CONTROL = frozenset({Kind.BEGIN, Kind.COMMIT, Kind.ROLLBACK, Kind.SAVEPOINT})
HARMLESS = CONTROL | {Kind.INERT}
WAYS_TO_COMMIT = "commit|rollback|call"


@dataclass(slots=True)
class Statement:
    text: str  # without comments, and at most LONGEST
    shape: str  # the same whatever the literals
    kind: Kind
    cannot_commit: bool = False  # a CALL whose procedure has been looked up

    @property
    def chains(self) -> bool:
        """A COMMIT or a ROLLBACK that opens the next transaction."""
        return self.shape.endswith(" and chain")

    @property
    def procedure(self) -> str | None:
        """The name that a CALL gives, if it is a plain one."""
        called = _CALL.match(self.text)
        return called and (called[1] or called[2].lower())


_KINDS = {
    Kind.BEGIN: r"begin|start",
    Kind.STANDALONE: r"commit prepared|(create|drop|alter) (database|tablespace|subscription)"
    r"|(create|drop)( unique)? index concurrently|alter table .* detach .* concurrently|alter type .* add value",
    Kind.COMMIT: r"commit|end|prepare transaction(?= ?\?)",
    Kind.INERT: r"set|reset|show|listen|unlisten|notify|lock|declare|close|prepare|deallocate|discard|load|checkpoint"
    r"|vacuum|analy[sz]e|reindex|cluster|alter system|rollback prepared",
    Kind.SAVEPOINT: r"savepoint|release|rollback( work| transaction)? to",
    Kind.ROLLBACK: r"rollback|abort",
    Kind.CHANGE: r"insert|update|delete|merge",
    Kind.COPY: r"copy",
    Kind.ROUTINE: r"call|do",
    Kind.READ: r"(select|with|values|table)(?!.*\b(into|update|delete|share)\b)",
}
_OPENINGS = [(kind, re.compile(rf"(?:{pattern})\b")) for kind, pattern in _KINDS.items()]
_BEFORE_BRACKET = re.compile(r'([\w$"]+) ?\(')
_READ_ONLY_WORD = re.compile(
    "select|from|join|on|using|where|and|or|not|in|any|all|exists|as|values|over|filter|by|cast|coalesce|nullif"
    "|count|sum|min|max|avg|now|lower|upper|length|round|extract|date_trunc"
)
_CALL = re.compile(r'call\s+(?:(?:\w+|"\w+")\.)*(?:"(\w+)"|(\w+))\s*\(', re.I | re.A)
_MAY_COMMIT = re.compile(rf"\b(?:{WAYS_TO_COMMIT})\b", re.I)

_ESCAPED = r"'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'"
_DOLLARS = r"\$(?<![\w$]\$)((?:[^\W\d]\w*)?)\$.*?\$\1\$"
_STRING = rf"'(?<=\b[eE]'){_ESCAPED[1:]}|'[^']*'|{_DOLLARS}"
_LITERAL = re.compile(rf"{_STRING}|\d(?<!\w\d)[\w.]*", re.S)
_MARKS = r'"[^"]*"|--[^\n\r]*|/\*|;'
_TOKEN = {False: re.compile(f"{_STRING}|{_MARKS}", re.S), True: re.compile(f"{_ESCAPED}|{_DOLLARS}|{_MARKS}", re.S)}
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_VALUE = re.compile(r"(?:-|\be)?\?+(?:::\w+)?|\b(?:null|true|false)\b")
_VALUE_LIST = re.compile(r"\?(?: ?, ?\?)+")
_ROW_LIST = re.compile(r"\(\?\)(?: ?, ?\(\?\))+")
_ATOMIC_BODY = re.compile(r"\bbegin\s+atomic\b(?!.*(?:;|atomic)\s*end$)", re.I | re.S)


def parse(sql: str, backslash_escapes: bool = False) -> list[Statement]:
    """The statements of one message. `backslash_escapes` is the opposite of standard_conforming_strings."""
    sql = sql.strip("; \t\r\n")
    if ";" not in sql and "--" not in sql and "/*" not in sql:
        return [_statement(sql)] if sql else []
    texts: list[str] = []
    for piece in _pieces(sql, _TOKEN[backslash_escapes]):
        if texts and _is_unfinished(texts[-1]):
            texts[-1] += "; " + piece
        elif piece:
            texts.append(piece)
    return [_statement(text) for text in texts]


def _pieces(sql: str, tokens: re.Pattern[str]) -> Iterator[str]:
    """The text between semicolons, with a space for each comment."""
    kept: list[str] = []
    start = position = 0
    while token := tokens.search(sql, position):
        position = token.end()
        mark = sql[token.start()]
        if mark not in ";-/":
            continue
        kept.append(sql[start : token.start()])
        if mark == ";":
            yield " ".join(kept).strip()
            kept.clear()
        elif mark == "/":
            position = _comment_end(sql, position)
        start = position
    yield " ".join([*kept, sql[start:]]).strip()


def _comment_end(sql: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(sql)


def _is_unfinished(text: str) -> bool:
    """A rule's actions and a BEGIN ATOMIC body hold semicolons of their own."""
    if text[:6].lower() != "create":
        return False
    code = re.sub('"[^"]*"', "?", _LITERAL.sub("?", text))
    return code.count("(") > code.count(")") or bool(_ATOMIC_BODY.search(code))


def _statement(text: str) -> Statement:
    if len(text) <= LONGEST:
        shape, kind = _describe(_LITERAL.sub("?", text))
    else:
        # Where the cut falls depends on the literals, so only what precedes them is the same each time.
        shape, kind = _describe(re.split(r"['$]|\b\d", text[:LONGEST], maxsplit=1)[0])
        kind = Kind.OTHER if kind is Kind.READ else kind
    if shape.startswith("do") and not _MAY_COMMIT.search(text):
        kind = Kind.OTHER
    return Statement(text[:LONGEST], shape, kind)


@lru_cache(maxsize=1024)
def _describe(without_literals: str) -> tuple[str, Kind]:
    shape = _VALUE.sub("?", " ".join(without_literals.lower().split()))
    shape = _ROW_LIST.sub("(?)", _VALUE_LIST.sub("?", shape))
    kind = next((kind for kind, opening in _OPENINGS if opening.match(shape)), Kind.OTHER)
    if kind is Kind.READ and not all(map(_READ_ONLY_WORD.fullmatch, _BEFORE_BRACKET.findall(shape))):
        kind = Kind.OTHER
    return shape, kind

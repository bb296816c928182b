"""Reads a YAML file into text, lists and mappings, and remembers the line of each."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from airflow_chaos.errors import InputError
from airflow_chaos.scenario.files import read_within, shown
from airflow_chaos.scenario.mistakes import Location, Mistake
from airflow_chaos.scenario.values import Unquoted

_MOST_DEPTH = 50
_MOST_VALUES = 50_000  # with every alias written out
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class Node:
    line: int  # in a mapping, that of its key
    content: "str | list[Node] | dict[str, Node] | None"
    size: int = 1
    depth: int = 0

    def data(self) -> Any:
        if isinstance(self.content, dict):
            return {key: node.data() for key, node in self.content.items()}
        return [node.data() for node in self.content] if isinstance(self.content, list) else self.content

    def find(self, location: Location) -> tuple[int, str]:
        """The line, and the keys that lead there. Steps that a short form left unwritten are passed over."""
        node, trail = self, ""
        for step, part in enumerate(location, 1):
            if isinstance(node.content, dict) and part in node.content:
                node, trail = node.content[str(part)], f"{trail}.{part}"
            elif isinstance(node.content, list) and isinstance(part, int) and part < len(node.content):
                node, trail = node.content[part], f"{trail}[{part}]"
            elif isinstance(node.content, dict | None) and step == len(location):
                trail += f".{part}"
        return node.line, trail.removeprefix(".")


def error_in(path: Path, root: Node | None, mistakes: Iterable[Mistake]) -> InputError:
    """One line for each mistake, in the order of the file."""
    found = [(*(root.find(mistake.location) if root else (0, "")), mistake) for mistake in mistakes]
    found.sort(key=lambda entry: entry[0])
    return InputError(
        "\n".join(_at(path, line, f"{trail}: {what}" if trail else str(what)) for line, trail, what in found)
    )


def _at(path: Path, line: int, message: str) -> str:
    return f"{shown(path)}:{line}: {message}" if line else f"{shown(path)}: {message}"


def read_document(path: Path) -> Node:
    source = read_within(path, megabytes=1)
    try:
        return _Builder(path, YAML(typ="safe", pure=True).parse(source)).document()
    except ReaderError as error:
        raise InputError(_at(path, *_explain_character(error, source))) from None
    except MarkedYAMLError as error:
        raise InputError(_at(path, *_explain_syntax(error, source))) from None
    except (AssertionError, ValueError, OverflowError) as error:  # a %YAML version, or an escape that means nothing
        raise InputError(_at(path, 0, f"this is not valid YAML: {error}.")) from None


def _explain_character(error: ReaderError, source: bytes) -> tuple[int, str]:
    if error.encoding == "unicode":  # it was decoded, so the position counts characters
        line = source.decode(errors="replace").count("\n", 0, error.position) + 1
        return line, f"this holds the control character U+{error.character:04X}. Remove it, and save the file as UTF-8."
    line = source.count(b"\n", 0, error.position) + 1
    return line, f"this is not UTF-8 text ({error.reason}). Save the file as UTF-8."


def _explain_syntax(error: MarkedYAMLError, source: bytes) -> tuple[int, str]:
    line = error.problem_mark.line + 1
    lines = [text.decode(errors="replace") for text in source.splitlines()[:line]]
    if "\t" in lines[-1]:
        return line, "YAML does not allow a tab here. Use spaces."
    for number, text in enumerate(lines, 1):
        if re.match("[^#]*\xa0", text):
            return number, "this is not valid YAML, and has a no-break space, as pasted text may. Retype it."
    context = (
        f" ({error.context} from line {error.context_mark.line + 1})" if error.context and error.context_mark else ""
    )
    remedy = "Check the indentation, and put single quotes around a value that holds any of : # [ ] { } * \\"
    return line, f"this is not valid YAML: {error.problem}{context}. {remedy}"


class _Builder:
    """Works from the parser's events, so that a file past a limit is refused before the rest of it is read."""

    def __init__(self, path: Path, stream: Iterator[Any]) -> None:
        self._path, self._stream = path, stream
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        root = Node(1, None)
        for event in self._stream:
            if isinstance(event, events.NodeEvent) and (node := self._node(event, 0)).content is not None:
                if root.content is not None:
                    raise self._error(node.line, "a second document begins here. Give it a file of its own.")
                root = node
        return root

    def _node(self, event: Any, level: int) -> Node:
        line = event.start_mark.line + 1
        self._check_limits(line, level, 0)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"no anchor &{event.anchor} is complete above. If this is text, quote it.")
            return replace(self._anchors[event.anchor], line=line)
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._error(line, f"the tag {event.tag} is not supported. If this is text, quote it.")
        node = Node(line, _scalar(event)) if isinstance(event, events.ScalarEvent) else self._collection(event, level)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, level: int) -> Node:
        items, size, depth = [], 1, 1
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            items.append(item := self._node(event, level + 1))
            size, depth = size + item.size, max(depth, item.depth + 1)
            self._check_limits(item.line, depth, size)
        content = self._mapping(items) if isinstance(start, events.MappingStartEvent) else items
        return Node(start.start_mark.line + 1, content, size, depth)

    def _mapping(self, items: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.content, str):
                raise self._error(key.line, "a key must be text. Put quotes around a value such as '{{ ds }}'.")
            if first := own.get(key.content):
                raise self._error(key.line, f"the key {key.content!r} is already on line {first.line}. Keep one.")
            own[str(key.content)] = replace(value, line=key.line)
        if any(key.content == "<<" and isinstance(key.content, Unquoted) for key in items[::2]):
            merge = own.pop("<<")
            for base in merge.content if isinstance(merge.content, list) else [merge]:
                if not isinstance(base.content, dict):
                    raise self._error(merge.line, "`<<` merges keys and values. Give it an alias of those.")
                own = base.content | own
        return own

    def _check_limits(self, line: int, depth: int, size: int) -> None:
        if depth > _MOST_DEPTH:
            raise self._error(line, f"this is nested deeper than the limit of {_MOST_DEPTH} levels. Flatten it.")
        if size > _MOST_VALUES:
            raise self._error(line, f"with its aliases written out, this passes the limit of {_MOST_VALUES:,} values.")

    def _error(self, line: int, message: str) -> InputError:
        return InputError(_at(self._path, line, message))


def _scalar(event: Any) -> str | None:
    if event.style or event.tag == "tag:yaml.org,2002:str":
        # JSON escapes an emoji as two halves, which the parser leaves apart.
        return str(event.value).encode("utf-16", "surrogatepass").decode("utf-16")
    return None if event.value in _NULLS else Unquoted(event.value)

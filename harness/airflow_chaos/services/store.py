"""A small REST store, which answers for an API that nobody has described."""

import itertools
import json
import re
from typing import Any

from airflow_chaos.services.messages import Reply, Request

Item = dict[str, Any]

# Query fields that select nothing out. A later page is taken for a filter, so it is empty and paging ends.
_NOT_FILTERS = re.compile(r"(limit|per_page|page_size|sort|order|order_by)=.*|page=1|offset=0")


class Store:
    def __init__(self) -> None:
        self._collections: dict[str, list[Item]] = {}

    def would_change(self, request: Request) -> bool:
        _, name, items = self._plan(request)
        return items != self._collections.get(name, [])

    def perform(self, request: Request) -> tuple[Reply, bool]:
        reply, name, items = self._plan(request)
        if changed := items != self._collections.get(name, []):
            self._collections[name] = items
        return reply, changed

    def _plan(self, request: Request) -> tuple[Reply, str, list[Item]]:
        """The reply, the collection that the request is about, and what that would then hold."""
        path = request.path.rstrip("/")
        name, _, key = path.rpartition("/")
        if request.method == "POST":
            items = self._collections.get(path, [])
            taken = {str(item["id"]) for item in items}
            number = next(number for number in itertools.count(len(items) + 1) if str(number) not in taken)
            created = {"id": number, **_fields(request)}
            return Reply.of_json(201, created), path, [*items, created]
        if request.method not in ("PUT", "PATCH") and self._is_collection(path, request):
            items = self._collections.get(path, [])
            if request.method == "DELETE":
                return Reply(204), path, [item for item in items if not _matches(item, request)]
            return Reply.of_json(200, [item for item in items if _matches(item, request)]), path, items
        items = self._collections.get(name, [])
        old = next((item for item in items if str(item["id"]) == key), None)
        if request.method == "DELETE":
            return Reply(204), name, [item for item in items if item is not old]
        if request.method not in ("PUT", "PATCH"):
            return Reply.of_json(200, old) if old else Reply.of_json(404, {"error": f"no {path}"}), name, items
        if old is None:
            created = {**_fields(request), "id": key}
            return Reply.of_json(201, created), name, [*items, created]
        new = {**(old if request.method == "PATCH" else {}), **_fields(request), "id": old["id"]}
        return Reply.of_json(200, new), name, [new if item is old else item for item in items]

    def _is_collection(self, path: str, request: Request) -> bool:
        parent, _, last = path.rpartition("/")
        if path in self._collections:
            return True
        if any(str(item["id"]) == last for item in self._collections.get(parent, [])):
            return False
        # Nothing is stored here yet, so only the spelling tells /v1/things from /things/2026-03-02.
        return not parent or (not re.search(r"\d", last) and (bool(request.query) or parent not in self._collections))


def _fields(request: Request) -> Item:
    content = request.content()
    return content if isinstance(content, dict) else {"body": content}


def _matches(item: Item, request: Request) -> bool:
    return all(
        _NOT_FILTERS.fullmatch(f"{name}={value}")
        or (name in item and value in (str(item[name]), json.dumps(item[name])))
        for name, value in request.query
    )

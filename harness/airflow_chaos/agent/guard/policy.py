"""Where a connection may go. Whatever raises here fails the connection."""

from __future__ import annotations

import fnmatch
import functools
import json
import os
from typing import Any, NamedTuple

from . import family

ROUTES = "AIRFLOW_CHAOS_ROUTES"
WAREHOUSE = "warehouse"
LOOPBACK = "127.0.0.1"
NO_LANE_PORT = 1  # where the warehouse and the services are said to be while DAG files are parsed
_LOCALHOST = {"localhost", LOOPBACK, "::1", "::ffff:127.0.0.1", "0.0.0.0", "::", ""}


class Target(NamedTuple):
    name: str
    port: int
    password: str


class Verdict(NamedTuple):
    """Leave to connect: to `target` if there is one, and otherwise to the address that was asked for."""

    target: Target | None = None
    allowed: str | None = None  # the address, if only `allow_hosts` admits it

    def announce(self) -> None:
        """Returns once the lane's faults have settled."""
        if name := self.target.name if self.target else self.allowed:
            _tell("dial", target=name)


class Pattern(NamedTuple):
    host: str  # a glob
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Pattern:
        host, _, port = text.rpartition(":")
        if not host or not port.isdigit() or (":" in host and not host.endswith("]")):
            return cls(canonical(text), None)
        return cls(canonical(host), int(port))

    def matches(self, host: str, port: int | None) -> bool:
        return fnmatch.fnmatchcase(canonical(host), self.host) and (port is None or self.port in (None, port))


class Policy:
    def __init__(self, routes: dict[str, Any]) -> None:
        named = {name: Target(name, to["port"], to["password"]) for name, to in routes.get("targets", {}).items()}
        self.targets = {target.port: target for target in named.values()}
        self.stack = set(routes.get("stack", ()))
        self.allow = [Pattern.parse(text) for text in routes.get("allow", ())]
        # An alias of a target that is absent, as when a DAG is parsed, leads nowhere.
        aliases = [(Pattern.parse(text), named.get(name)) for text, name in routes.get("aliases", {}).items()]
        self._aliases = sorted(aliases, key=lambda alias: (alias[0].port is None, "*" in alias[0].host))

    def alias(self, host: str, port: int | None) -> Target | None:
        return next((target for pattern, target in self._aliases if pattern.matches(host, port)), None)

    def is_out_of_reach(self, host: str, port: int | None) -> bool:
        """Whether this is the warehouse or a service, asked for by a process that belongs to no run."""
        if canonical(host) == "localhost" and port == NO_LANE_PORT:
            return True
        return any(target is None and pattern.matches(host, port) for pattern, target in self._aliases)

    def allows(self, host: str, port: int | None) -> bool:
        """With no port: whether it allows any. An alias outranks `allow_hosts`."""
        if port is not None and any(pattern.matches(host, port) for pattern, _ in self._aliases):
            return False
        return any(pattern.matches(host, port) for pattern in self.allow)

    def judge(self, host: str, port: int) -> Verdict | None:
        """None means refused."""
        if canonical(host) == "localhost":
            if port in self.targets:
                return Verdict(self.targets[port])
            if port in self.stack:
                return Verdict()
        if family.listens_on(host, port):
            return Verdict()
        if target := self.alias(host, port):
            return Verdict(target)
        return Verdict(allowed=address(host, port)) if self.allows(host, port) else None


def current() -> Policy:
    return _read(os.environ.get(ROUTES, "{}"))


@functools.lru_cache(maxsize=1)
def _read(routes: str) -> Policy:
    try:
        return Policy(json.loads(routes))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ConnectionError(f"airflow-chaos allows no connection, since {ROUTES} is damaged: {error!r}") from None


def canonical(host: str) -> str:
    host = host.lower().strip("[]").rstrip(".")
    return "localhost" if host in _LOCALHOST else host


def address(host: str, port: int | None) -> str:
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def refuse(refused: str) -> str:
    """Reports the address, and returns the text for the client's error."""
    _tell("refused", address=refused)
    if current().is_out_of_reach(*Pattern.parse(refused)):
        return (
            f"airflow-chaos refused a connection to {refused}: the warehouse and the services exist only for a run, "
            "and this code connects while its DAG file is parsed. Move the query into a task (map over its result "
            "with .expand() if it decides which tasks there are), or take the values from a Variable."
        )
    return (
        f"airflow-chaos refused a connection to {refused}, which the test stack does not provide. In chaos.yaml, "
        "list it under the `aliases` of the warehouse or of a service, or under `allow_hosts` to really reach it."
    )


def _tell(op: str, **fields: str) -> None:
    from .. import channel  # it imports socket, whose import loads this module

    if channel.TOKEN in os.environ:
        channel.ask(op, **fields)

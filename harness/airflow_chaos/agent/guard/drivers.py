"""Postgres drivers. libpq dials in C; asyncpg and pg8000 use guarded sockets, but need the lane's password."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ..patching import wrap
from . import libpq, policy


def _pin(given: dict[str, Any], failure: type[Exception]) -> dict[str, str]:
    try:
        return libpq.overrides(libpq.settings({key: str(value) for key, value in given.items()}))[0]
    except OSError as error:
        raise failure(error.strerror or str(error)) from None


def guard_psycopg2(psycopg2: Any) -> None:
    def connect(original: Callable[..., Any], dsn: str, *args: Any, **kwargs: Any) -> Any:
        pinned = _pin(psycopg2.extensions.parse_dsn(dsn), psycopg2.OperationalError)
        return original(psycopg2.extensions.make_dsn(dsn, **pinned), *args, **kwargs)

    wrap(psycopg2, "_connect", connect)


def guard_psycopg(psycopg: Any) -> None:
    connect, connect_async = psycopg.Connection.connect.__func__, psycopg.AsyncConnection.connect.__func__
    not_for_libpq = set(inspect.signature(connect).parameters)

    def pinned(conninfo: str, kwargs: dict[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in kwargs.items() if key not in not_for_libpq and value is not None}
        return {**kwargs, **_pin(psycopg.conninfo.conninfo_to_dict(conninfo, **given), psycopg.OperationalError)}

    def guarded(cls: Any, /, conninfo: str = "", **kwargs: Any) -> Any:
        return connect(cls, conninfo, **pinned(conninfo, kwargs))

    async def guarded_async(cls: Any, /, conninfo: str = "", **kwargs: Any) -> Any:
        return await connect_async(cls, conninfo, **pinned(conninfo, kwargs))

    psycopg.Connection.connect = classmethod(guarded)
    psycopg.AsyncConnection.connect = classmethod(guarded_async)
    psycopg.connect = psycopg.Connection.connect


def _warehouse_at(address: Any) -> policy.Target | None:
    """`address` is a host and a port, or the path of a Unix socket."""
    host, port = ("localhost", address.rpartition(".")[2]) if isinstance(address, str) else address
    verdict = policy.current().judge(host, int(port)) if str(port).isdigit() else None
    return verdict.target if verdict and verdict.target and verdict.target.name == policy.WAREHOUSE else None


def route_asyncpg(connect_utils: Any) -> None:
    def parse(original: Callable[..., Any], **kwargs: Any) -> Any:
        addresses, parameters, *rest = original(**kwargs)
        if target := next(filter(None, map(_warehouse_at, addresses)), None):
            addresses = [(policy.LOOPBACK, target.port)]
            parameters = parameters._replace(password=target.password, ssl=None, sslmode=connect_utils.SSLMode.disable)
        return addresses, parameters, *rest

    wrap(connect_utils, "_parse_connect_arguments", parse)


def route_pg8000(core: Any) -> None:
    signature = inspect.signature(core.CoreConnection.__init__)

    def connect(original: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        given = call.arguments
        if target := _warehouse_at(given["unix_sock"] or (given["host"] or "", given["port"])):
            given.update(host=policy.LOOPBACK, port=target.port, password=target.password)
            given.update(unix_sock=None, ssl_context=None)
        original(*call.args, **call.kwargs)

    wrap(core.CoreConnection, "__init__", connect)

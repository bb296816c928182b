"""Python's sockets and name look-ups."""

from __future__ import annotations

import errno
import os
import socket
from collections.abc import Callable
from typing import Any

from ..patching import wrap
from . import family, policy

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_POSTGRES_SOCKET = ".s.PGSQL."
_ENGINE_SOCKETS = {"docker.sock", "docker.raw.sock", "podman.sock", "containerd.sock"}

_names: dict[str, set[str]] = {}  # an address that a look-up gave out: the names that led to it
_stand_ins: dict[str, str] = {}  # an alias: its address


def guard_sockets(module: Any) -> None:
    wrap(module.socket, "connect", _connect)
    wrap(module.socket, "connect_ex", _connect_ex)
    wrap(module.socket, "sendto", _sendto)
    wrap(module.socket, "sendmsg", _sendmsg)
    wrap(module.socket, "listen", _listen)
    wrap(module, "getaddrinfo", _getaddrinfo)
    wrap(module, "gethostbyname", lambda _, host: _addresses(host)[0])
    wrap(module, "gethostbyname_ex", lambda _, host: (host, [], _addresses(host)))
    wrap(module, "gethostbyaddr", _gethostbyaddr)
    os.register_at_fork(before=family.root)


def guard_uvloop(uvloop: Any) -> None:
    """It resolves and dials in C, so do both for it."""
    from .plain_http import leads_to_service

    async def create_connection(
        original: Callable[..., Any], loop: Any, factory: Any, host: Any = None, port: Any = None, **options: Any
    ) -> Any:
        if host is not None:
            source = options.pop("local_addr", None)
            options["sock"] = await loop.run_in_executor(None, socket.create_connection, (host, port), None, source)
            if options.get("ssl"):
                options.setdefault("server_hostname", host)
        if leads_to_service(options["sock"]):
            options = {"sock": options["sock"]}
        return await original(loop, factory, **options)

    async def sock_connect(original: Callable[..., Any], loop: Any, sock: Any, address: Any) -> None:
        sock.setblocking(True)
        await loop.run_in_executor(None, sock.connect, address)
        sock.setblocking(False)

    async def getaddrinfo(original: Callable[..., Any], loop: Any, *args: Any, **kwargs: Any) -> Any:
        return await loop.run_in_executor(None, lambda: socket.getaddrinfo(*args, **kwargs))

    wrap(uvloop.Loop, "getaddrinfo", getaddrinfo)
    wrap(uvloop.Loop, "create_connection", create_connection)
    wrap(uvloop.Loop, "sock_connect", sock_connect)


def _text(host: str | bytes | None) -> str:
    return os.fsdecode(host or "")


def _getaddrinfo(original: Callable[..., Any], host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
    name = _text(host)
    if not name or family.is_numeric(name) or policy.canonical(name) == "localhost":
        return original(host, port, *args, **kwargs)  # judged on connecting, since it may be for a listener
    service = _text(port) if isinstance(port, (str, bytes)) else str(port or 0)
    number = (int(service or 0) if service.isdigit() or not service else socket.getservbyname(service)) or None
    routes = policy.current()
    if routes.alias(name, number) and not family.is_own_name(name):
        # From a reserved range that leads nowhere. `connect` turns it back into the name.
        count = len(_stand_ins) + 1
        host = _stand_ins.setdefault(name, f"240.0.{count // 256}.{count % 256}")
    elif not routes.allows(name, number) and not family.is_own_name(name):
        raise socket.gaierror(socket.EAI_NONAME, policy.refuse(policy.address(name, number)))
    found = original(host, port, *args, **kwargs)
    for *_, address in found:
        _names.setdefault(address[0], set()).add(name)
    return found


def _addresses(host: str) -> list[Any]:
    return [found[4][0] for found in socket.getaddrinfo(host or "0.0.0.0", None, socket.AF_INET, socket.SOCK_STREAM)]


def _gethostbyaddr(original: Callable[..., Any], host: Any) -> Any:
    name = _text(host)
    if family.is_numeric(name) or family.is_own_name(name) or policy.current().allows(name, None):
        return original(host)
    raise socket.herror(1, f"airflow-chaos does not look up {name}")


def _admit(sock: socket.socket, address: Any) -> policy.Verdict:
    if sock.family == socket.AF_UNIX:
        return _admit_path(os.fsdecode(address))
    if sock.family not in _INTERNET:
        return policy.Verdict()
    host, port = _text(address[0]), address[1]
    names = sorted(_names.get(host, ()))
    for name in (host, *names):
        if verdict := policy.current().judge(name, port):
            return verdict
    shown = names[0] if names and policy.canonical(host) != "localhost" else host
    raise ConnectionRefusedError(errno.ECONNREFUSED, policy.refuse(policy.address(shown, port)))


def _admit_path(path: str) -> policy.Verdict:
    names = {os.path.basename(path), os.path.basename(os.path.realpath(path.replace("\0", "@")))}
    ports = [name.rpartition(".")[2] for name in names if name.startswith(_POSTGRES_SOCKET)]
    if not ports and not names & _ENGINE_SOCKETS:
        return policy.Verdict()
    routes = policy.current()
    if routes.allows(path, None) or (ports and ports[0].isdigit() and routes.allows("localhost", int(ports[0]))):
        return policy.Verdict(allowed=path)
    raise ConnectionRefusedError(errno.ECONNREFUSED, policy.refuse(path))


def _connect(original: Callable[..., Any], sock: socket.socket, address: Any) -> None:
    verdict = _admit(sock, address)
    verdict.announce()
    target = verdict.target
    if target is None:
        original(sock, address)
        return
    host = policy.LOOPBACK
    if sock.family == socket.AF_INET6:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        host = f"::ffff:{host}"
    # Loopback answers at once, so even a non-blocking socket can wait, and our line is surely the first.
    timeout = sock.gettimeout()
    sock.settimeout(timeout or None)
    try:
        original(sock, (host, target.port))
        if target.name != policy.WAREHOUSE:
            socket.socket.sendall(sock, f"CHAOS {target.password}\r\n".encode())
    finally:
        sock.settimeout(timeout)


def _connect_ex(original: Callable[..., Any], sock: socket.socket, address: Any) -> int:
    try:
        socket.socket.connect(sock, address)
    except OSError as error:
        return error.errno or errno.EAGAIN
    return 0


def _admit_datagram(sock: socket.socket, address: Any) -> None:
    if _admit(sock, address).target:  # every target speaks TCP
        raise ConnectionRefusedError(errno.ECONNREFUSED, policy.refuse(policy.address(_text(address[0]), address[1])))


def _sendto(original: Callable[..., Any], sock: socket.socket, *args: Any) -> Any:
    _admit_datagram(sock, args[-1])
    return original(sock, *args)


def _sendmsg(original: Callable[..., Any], sock: socket.socket, *args: Any) -> Any:
    if len(args) == 4 and args[3] is not None:
        _admit_datagram(sock, args[3])
    return original(sock, *args)


def _listen(original: Callable[..., Any], sock: socket.socket, *args: Any) -> None:
    original(sock, *args)
    if sock.family in _INTERNET:
        family.listeners.add(sock)

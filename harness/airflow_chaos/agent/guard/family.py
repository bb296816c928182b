"""Whether a server on this machine belongs to the task itself."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Iterator
from typing import Any

ROOT = "AIRFLOW_CHAOS_ROOT"  # "token:pid" of the try's first process
_LISTENING = "0A"

listeners: weakref.WeakSet[Any] = weakref.WeakSet()  # this process's own


def root() -> int:
    """The try's first process. Called before each fork and spawn, so that children know it too."""
    from ..channel import TOKEN

    token = os.environ.get(TOKEN)
    if token is None:
        return os.getpid()
    if os.environ.get(ROOT, "").rpartition(":")[0] != token:
        os.environ[ROOT] = f"{token}:{os.getpid()}"
    return int(os.environ[ROOT].rpartition(":")[2])


def is_own_name(host: str) -> bool:
    return host == "localhost" or host.lower().split(".")[0] == os.uname().nodename.lower().split(".")[0]


def is_numeric(host: str) -> bool:
    import ipaddress

    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def listens_on(host: str, port: int) -> bool:
    if not _is_this_machine(host):
        return False
    if sockets := set(_listening_sockets(port)):
        return sockets <= {held for pid in _members() for held in _open_files(pid)}
    # Without /proc, only this process's own listeners can be known.
    return any(own.fileno() >= 0 and own.getsockname()[1] == port for own in listeners)


def _is_this_machine(host: str) -> bool:
    import socket

    if host and not is_numeric(host) and not is_own_name(host):
        return False
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((host, 0))
    except OSError:
        return False
    return True


def _listening_sockets(port: int) -> Iterator[str]:
    for table in ("tcp", "tcp6"):
        for line in _read(f"/proc/net/{table}").splitlines()[1:]:
            fields = line.split()
            if fields[3] == _LISTENING and fields[1].endswith(f":{port:04X}"):
                yield f"socket:[{fields[9]}]"


def _members() -> list[int]:
    members = [root()]
    mark = f"{ROOT}={os.environ[ROOT]}\0" if ROOT in os.environ else None
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if status := _read(f"/proc/{pid}/stat").rpartition(")")[2].split():
            children.setdefault(int(status[1]), []).append(pid)
            if mark and mark in _read(f"/proc/{pid}/environ"):  # a helper that has left its parent
                members.append(pid)
    for member in members:
        members += children.pop(member, ())
    return members


def _open_files(pid: int) -> Iterator[str]:
    with contextlib.suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                yield os.readlink(f"/proc/{pid}/fd/{number}")


def _read(path: str) -> str:
    try:
        with open(path, encoding="latin-1") as file:
            return file.read()
    except OSError:  # the process has gone, or is another user's
        return ""

"""Who is at the other end of a Unix socket."""

import socket
import struct
import sys

_CREDENTIALS = struct.Struct("3i")  # pid, uid, gid


def peer_pid(line: socket.socket) -> int | None:
    """As this machine numbers it. A process in a container knows itself by another number."""
    if sys.platform != "linux":
        return None
    pid: int = _CREDENTIALS.unpack(line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[0]
    return pid

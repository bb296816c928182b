"""Free loopback ports."""

import socket
import sys

from airflow_chaos.errors import StackError

HOST = "127.0.0.1"


class Port:
    """A port that stays ours while its listener is down, so a dropped connection is refused and never misdirected."""

    def __init__(self) -> None:
        self._socket = socket.socket()
        self._socket.bind((HOST, 0))
        self.number: int = self._socket.getsockname()[1]
        if sys.platform == "linux":
            # Linux lets a server bind beside a socket that does not listen, and gives the port to nobody else.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        else:
            self._socket.close()

    def release(self) -> None:
        self._socket.close()


def port_taken(port: int) -> StackError:
    """Only a program that asks for that very number can get it."""
    return StackError(
        f"Port {port} was taken by another program while a fault had closed it. Stop that program, and run again."
    )

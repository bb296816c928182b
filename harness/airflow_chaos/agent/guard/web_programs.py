"""The shim for curl and wget: runs them through a proxy whose own sockets are guarded, so redirects are too."""

from __future__ import annotations

import contextlib
import os
import re
import selectors
import socket
import subprocess
import sys
import threading
from urllib.parse import urlsplit

from . import policy
from .children import PROXY_VARIABLES
from .sockets import guard_sockets

_COULD_NOT_CONNECT = {"curl": 7, "wget": 4}  # their own exit codes


def _without_tls(word: str) -> str:
    """Our services speak plain HTTP."""
    url = re.fullmatch(r"(--url=)?https://([^/?#@]*@)?([\w.-]+)(?::(\d+))?([/?#].*)?", word)
    if url is None:
        return word
    option, user, host, port, path = url.groups("")
    verdict = policy.current().judge(host, int(port or 443))
    return f"{option}http://{user}{host}:{port or 443}{path}" if verdict and verdict.target else word


class _Proxy:
    def __init__(self, program: str, words: list[str]) -> None:
        self.failure: OSError | None = None
        self._listener = socket.create_server((policy.LOOPBACK, 0))
        url = f"http://{policy.LOOPBACK}:{self._listener.getsockname()[1]}"
        env = {**os.environ, **dict.fromkeys((*PROXY_VARIABLES, "ftp_proxy"), url), "no_proxy": "", "NO_PROXY": ""}
        self.client = subprocess.Popen([program, *words], env=env, close_fds=False)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, near: socket.socket) -> None:
        with near, contextlib.suppress(OSError), near.makefile("rb", buffering=0) as lines:
            method, where, version = lines.readline().decode("latin-1").split()
            headers = [line for line in iter(lambda: lines.readline().rstrip(), b"") if not _is_hop_header(line)]
            url = urlsplit(f"//{where}" if method == "CONNECT" else where)
            try:
                far = socket.create_connection((url.hostname, url.port or (21 if url.scheme == "ftp" else 80)))
            except OSError as error:
                self.failure = error
                self.client.terminate()  # it would blame the proxy, and wget would try 20 times more
                self.client.wait()
                return
            with far:
                if method == "CONNECT":
                    near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    first = f"{method} /{where.split('/', 3)[3]} {version}".encode("latin-1")
                    # One request per connection, since the next may be for another host.
                    far.sendall(b"\r\n".join([first, *headers, b"Connection: close", b"", b""]))
                _relay(near, far)


def _is_hop_header(line: bytes) -> bool:
    return line.lower().startswith((b"connection:", b"proxy-"))


def _relay(near: socket.socket, far: socket.socket) -> None:
    with selectors.DefaultSelector() as ready:
        ready.register(near, selectors.EVENT_READ, (near, far))
        ready.register(far, selectors.EVENT_READ, (far, near))
        while True:
            for key, _ in ready.select():
                source, sink = key.data
                if not (data := source.recv(65536)):
                    return
                sink.sendall(data)


def main() -> None:
    program, *words = sys.argv[1:]
    name = os.path.basename(program)
    guard_sockets(socket)
    proxy = _Proxy(program, [_without_tls(word) for word in words])
    code = proxy.client.wait()
    if proxy.failure:
        print(f"{name}: {proxy.failure.strerror or proxy.failure}", file=sys.stderr)
        code = _COULD_NOT_CONNECT[name]
    sys.exit(code)

"""Lets `https://` clients talk to our services, which speak plain HTTP. TLS to anything else is untouched."""

from __future__ import annotations

import socket
from collections.abc import Callable
from typing import Any

from ..patching import wrap
from . import policy


def leads_to_service(sock: Any) -> bool:
    try:
        peer = sock.getpeername()
    except OSError:
        return False
    if not isinstance(peer, tuple) or policy.canonical(peer[0]) != "localhost":
        return False
    target = policy.current().targets.get(peer[1])
    return target is not None and target.name != policy.WAREHOUSE


class _PlainSocket(socket.socket):
    """Answers what clients ask of a TLS socket after its handshake."""

    server_hostname: str | None = None

    def getpeercert(self, binary_form: bool = False) -> dict[str, Any]:
        return {"subjectAltName": (("DNS", self.server_hostname),)}

    def selected_alpn_protocol(self) -> None:
        return None

    def do_handshake(self) -> None:
        return None


def skip_tls(ssl: Any) -> None:
    def wrap_socket(original: Callable[..., Any], context: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
        if not leads_to_service(sock):
            return original(context, sock, *args, **kwargs)
        timeout = sock.gettimeout()
        plain = _PlainSocket(fileno=sock.detach())
        plain.settimeout(timeout)
        plain.server_hostname = kwargs.get("server_hostname")
        return plain

    wrap(ssl.SSLContext, "wrap_socket", wrap_socket)


def skip_asyncio_tls(base_events: Any) -> None:
    def transport(
        original: Callable[..., Any], loop: Any, sock: Any, factory: Any, ssl: Any, *args: Any, **kwargs: Any
    ) -> Any:
        return original(loop, sock, factory, None if ssl and leads_to_service(sock) else ssl, *args, **kwargs)

    wrap(base_events.BaseEventLoop, "_create_connection_transport", transport)


def skip_httpcore_tls(backend: Any) -> None:
    async def start_tls(original: Callable[..., Any], stream: Any, *args: Any, **kwargs: Any) -> Any:
        if leads_to_service(stream.get_extra_info("socket")):
            return stream
        return await original(stream, *args, **kwargs)

    wrap(backend.AnyIOStream, "start_tls", start_tls)

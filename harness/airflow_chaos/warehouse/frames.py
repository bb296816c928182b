"""Postgres's wire format: cutting a stream into messages, and making the few that the tap sends itself."""

import re
import struct

# A message's kind is its first byte. Rows and COPY data come in runs instead, under two kinds of our own.
BULK = 0  # ends where a message ends
BULK_UNFINISHED = 1  # ends inside a message

# From the client.
QUERY, PARSE, BIND, DESCRIBE, EXECUTE, CLOSE, SYNC, FLUSH, FUNCTION_CALL = b"QPBDECSHF"
# From the server.
COMPLETE, ERROR, NOTICE, NOTIFICATION, PARAMETER, READY, COPY_IN = b"CENASZG"

HEADER = 5
_header = struct.Struct("!BI")
_GUARD = re.compile(rb"(?:^|\s+)-c\s*airflow_chaos_guard=on(?!\S)")


class ProtocolError(Exception):
    """The bytes are not Postgres's protocol."""


class Framer:
    """Cuts one direction of a connection into whole messages, but never waits for the end of a bulk one."""

    def __init__(self, bulk_kinds: bytes) -> None:
        self._bulk_kinds = frozenset(bulk_kinds)
        self._begun: list[bytes] = []  # a header or a message that is not yet whole
        self._lacking = 0  # how many more bytes it needs
        self._bulk_left = 0  # of a bulk message whose start has been given out

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        if self._begun:
            self._begun.append(data)
            self._lacking -= len(data)
            if self._lacking > 0:
                return []
            data = b"".join(self._begun)
            self._begun.clear()
        frames = []
        bulk_kinds, unpack, size = self._bulk_kinds, _header.unpack_from, len(data)
        given, position, length = 0, self._bulk_left, 0
        while position + HEADER <= size:
            kind, length = unpack(data, position)
            if length < 4:
                raise ProtocolError(f"a message claims a length of {length}")
            end = position + 1 + length
            if kind not in bulk_kinds:
                if end > size:
                    break
                if given < position:
                    frames.append((BULK, data[given:position]))
                frames.append((kind, data[position:end]))
                given = end
            position = end
        if given < min(position, size):
            frames.append((BULK_UNFINISHED if position > size else BULK, data[given:position]))
        if position < size:
            self._begun.append(data[position:])
            self._lacking = position - size + (HEADER if position + HEADER > size else 1 + length)
        self._bulk_left = position - size if position > size else 0
        return frames


def message(kind: int, body: bytes = b"") -> bytes:
    return _header.pack(kind, len(body) + 4) + body


def query(sql: str) -> bytes:
    return message(QUERY, sql.encode() + b"\0")


def extended_query(sql: str) -> list[bytes]:
    """Runs under a name of its own, which leaves the client's unnamed statement and portal alone."""
    name = b"airflow_chaos\0"
    close = [message(CLOSE, b"P" + name), message(CLOSE, b"S" + name)]
    return [
        *close,  # an earlier one that failed is still there
        message(PARSE, name + sql.encode() + bytes(3)),
        message(BIND, name + name + bytes(6)),
        message(EXECUTE, name + bytes(4)),
        *close,
    ]


def fatal(code: str, text: str) -> bytes:
    return message(ERROR, f"SFATAL\0VFATAL\0C{code}\0M{text}\0\0".encode())


def two_strings(frame: bytes) -> tuple[bytes, bytes]:
    """Those that open a Parse, a Bind or a ParameterStatus."""
    first = frame.find(0, HEADER)
    return frame[HEADER:first], frame[first + 1 : frame.find(0, first + 1)]


def split_copy_data(run: bytes) -> tuple[bytes, bytes]:
    """Makes two messages of the run's first. Postgres would not look at half of one."""
    kind, length = _header.unpack_from(run)
    half = (min(length + 1, len(run)) - HEADER + 1) // 2
    return message(kind, run[HEADER : HEADER + half]), _header.pack(kind, length - half) + run[HEADER + half :]


def startup_packet(body: bytes) -> bytes:
    return (len(body) + 4).to_bytes(4) + body


def startup_as(user: str, body: bytes) -> bytes:
    """The client's startup packet with another user, and without the option that real servers are meant to reject."""
    words = body[4:].split(b"\0")
    parameters = {name: value for name, value in zip(words[::2], words[1::2], strict=False) if name}
    parameters[b"user"] = user.encode()
    if b"options" in parameters:
        parameters[b"options"] = _GUARD.sub(b"", parameters[b"options"])
    return startup_packet(body[:4] + b"".join(b"%b\0%b\0" % pair for pair in parameters.items()) + b"\0")

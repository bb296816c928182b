"""Matches Postgres's replies to the requests that caused them, and keeps the tap's own from the client."""

import codecs
import re
from collections import deque
from dataclasses import dataclass

from airflow_chaos.warehouse import frames
from airflow_chaos.warehouse.frames import COMPLETE, COPY_IN, ERROR, HEADER, NOTICE, NOTIFICATION, PARAMETER, READY

_MOST_WITHHELD = 64 * 1024  # bytes of rows and notices
_ENDS_A_STEP = frozenset(b"123TnCIs")
_CHANGED_ROWS = re.compile(rb"(?:INSERT \d+|UPDATE|DELETE|MERGE) [1-9]")
_NOT_IN_A_BLOCK = b"\0C25P01\0"  # the warning that SET CONSTRAINTS draws before a Sync
_ALREADY_FAILED = b"\0C25P02\0"  # the answer to a question that was sent behind a statement that failed
_FLUSH = frames.message(frames.FLUSH)


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    """How to treat the replies to a message."""

    is_step: bool = False  # of the extended protocol, which ends with no ReadyForQuery
    is_own: bool = False  # the client sees only its errors and notices
    shows_ready: bool = True


ROUND = Request()  # the client's Query or function call
SYNC = Request()
STEP = Request(is_step=True)
OWN_ROUND = Request(is_own=True, shows_ready=False)
OWN_STEP = Request(is_step=True, is_own=True)
WRAPPED = Request(shows_ready=False)  # the client's Query, inside a transaction that the tap began
UNWRAP = Request(is_own=True)  # the tap's COMMIT or ROLLBACK, which ends the client's round


class Exchange:
    def __init__(self) -> None:
        self.pending = deque([ROUND])  # logging in ends with ReadyForQuery too
        self.to_server: list[bytes] = []
        self.withholding = False
        self.encoding = "utf-8"
        self.backslash_escapes = False

        self.in_block = False  # as of the last ReadyForQuery
        self.aborted = False  # the transaction can only roll back
        self.skipping = False  # after an error in a step, Postgres ignores everything up to a Sync
        self.copying = False
        # The conversation resets these.
        self.failed = False
        self.completed = 0  # statements of the client's
        self.changed_rows = False  # a tag said so
        self.found = False  # a question of the tap's returned a row

        self._framer = frames.Framer(b"Dd")
        self._replies: list[bytes] = []
        self._due = 0  # how many of them go out even while withholding
        self._withheld_bytes = 0
        self._holds_tag = False
        self._wrapped_tag = b""

    def send(self, frame: bytes, request: Request) -> None:
        self.to_server.append(frame)
        if request is SYNC:
            self.skipping = False
        if not self.skipping:
            self.pending.append(request)

    def ask(self, sql: str, extended: bool = False) -> None:
        """Runs a statement that the client knows nothing of."""
        if extended:
            for frame in frames.extended_query(sql):
                self.send(frame, OWN_STEP)
        else:
            self.send(frames.query(sql), OWN_ROUND)

    def demand_replies(self) -> None:
        if self.pending and self.pending[-1].is_step:
            self.to_server.append(_FLUSH)

    def take_replies(self) -> bytes:
        """What the client may have now."""
        replies = self._replies
        if self.withholding:
            due = b"".join(replies[: self._due])
            del replies[: self._due]
        else:
            due = b"".join(replies)
            replies.clear()
            self._withheld_bytes, self._holds_tag = 0, False
        self._due = 0
        return due

    def receive(self, data: bytes) -> None:
        pending, replies = self.pending, self._replies
        for kind, frame in self._framer.feed(data):
            request = pending[0] if pending else ROUND
            if kind == READY:
                self._ready(frame, request)
            elif kind == COMPLETE:
                self._complete(frame, request)
            elif kind == ERROR:
                self._error(frame, request)
            elif kind == NOTICE:
                if not (request.is_own and _NOT_IN_A_BLOCK in frame):
                    self._stream(frame, at_once=not self._holds_tag)
            elif kind == PARAMETER:
                self._parameter(frame)
            elif kind == COPY_IN:
                self.copying = True
                self._stream(frame, at_once=True)
            elif kind <= frames.BULK_UNFINISHED and not request.is_own:
                self._stream(frame, at_once=False)
            elif kind == NOTIFICATION or not request.is_own:
                replies.append(frame)
            if request.is_step and kind in _ENDS_A_STEP:
                pending.popleft()

    def _stream(self, frame: bytes, at_once: bool) -> None:
        """Rows and notices have no bound, and the last tag always follows them, so they need not all be withheld."""
        self._replies.append(frame)
        self._withheld_bytes += len(frame)
        if at_once or self._withheld_bytes > _MOST_WITHHELD:
            self._due, self._withheld_bytes = len(self._replies), 0

    def _complete(self, frame: bytes, request: Request) -> None:
        self.aborted = False
        if not request.is_own:
            self._replies.append(frame)
            self._holds_tag = True
            self.completed += 1
            if not self.changed_rows and _CHANGED_ROWS.match(frame, HEADER):
                self.changed_rows = True
        elif request is UNWRAP and not self.failed:
            self._replies.append(self._wrapped_tag)
        elif frame.endswith(b"SELECT 1\0"):
            self.found = True

    def _error(self, frame: bytes, request: Request) -> None:
        if not (request.is_own and _ALREADY_FAILED in frame):
            self._replies.append(frame)
        self.failed = self.aborted = True
        self.copying = False
        if request.is_step:
            while self.pending and self.pending[0].is_step:
                self.pending.popleft()
            self.skipping = not self.pending

    def _ready(self, frame: bytes, request: Request) -> None:
        if self.pending:
            self.pending.popleft()
        self.in_block, self.aborted = frame[HEADER:] != b"I", frame[HEADER:] == b"E"
        if request.shows_ready:
            self._replies.append(frame)
        elif request is WRAPPED:
            # Postgres sends a Query's last tag only once it has committed, so that tag waits for the tap's COMMIT.
            tags = [] if self.failed else [at for at, reply in enumerate(self._replies) if reply[:1] == b"C"]
            last = tags[-1] if tags else len(self._replies)
            self._wrapped_tag = b"".join(self._replies[last:])
            del self._replies[last:]

    def _parameter(self, frame: bytes) -> None:
        self._replies.append(frame)
        name, value = frames.two_strings(frame)
        if name == b"standard_conforming_strings":
            self.backslash_escapes = value == b"off"
        elif name == b"client_encoding":
            try:
                self.encoding = codecs.lookup(value.decode().replace("WIN", "cp")).name
            except LookupError:
                self.encoding = "utf-8"

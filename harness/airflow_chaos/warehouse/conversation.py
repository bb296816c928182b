"""Follows one connection's transactions, and stops at its cut points. It does no I/O.

The client's messages are taken in order, and none passes one that may commit until Postgres has answered that one.
So at every point the state of the transaction is known, and nothing later has slipped through.
"""

from collections import deque
from collections.abc import Callable, Generator
from enum import Enum, auto

from airflow_chaos.gate import Hit
from airflow_chaos.history import Try
from airflow_chaos.scenario.model import Point
from airflow_chaos.warehouse import frames, sqltext
from airflow_chaos.warehouse.commits import CommitLog, Script, Transaction
from airflow_chaos.warehouse.exchange import OWN_ROUND, ROUND, STEP, SYNC, UNWRAP, WRAPPED, Exchange, Request
from airflow_chaos.warehouse.sqltext import CONTROL, HARMLESS, Kind, Statement

TARGET = "warehouse"

_HAS_WRITTEN = "SELECT WHERE pg_catalog.txid_current_if_assigned() IS NOT NULL"
_CANNOT_COMMIT = (
    "SELECT WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname = '{}' "
    f"AND (probin IS NOT NULL OR prosrc ~* '[[:<:]]({sqltext.WAYS_TO_COMMIT})[[:>:]]'))"
)
_INSIDE_MESSAGE = "It commits inside one message, so the cut falls {} the whole message."
_FUNCTION_CALL = Statement("(a fast-path function call)", "(a fast-path function call)", Kind.OTHER)
_EMPTY = Statement("", "", Kind.INERT)
_MOST_PREDICTABLE = 1000


class Need(Enum):
    CLIENT = auto()
    SERVER = auto()


# It yields what it waits for. After a Hit, resume it only to let the held bytes pass.
Steps = Generator[Need | Hit, None, None]


class Conversation:
    def __init__(self, by: Try, wants: Callable[[Point], bool], log: CommitLog) -> None:
        self.exchange = Exchange()
        self.backlog = 0  # bytes from the client that wait their turn
        self._by, self._wants, self._log = by, wants, log
        self._framer = frames.Framer(b"d")
        self._inbox: deque[tuple[int, bytes]] = deque()
        self._prepared: dict[bytes, Statement] = {}
        self._portals: dict[bytes, Statement] = {}
        self._recent: deque[Statement] = deque(maxlen=5)
        self._transaction = Transaction()
        self._in_block = False
        self._in_batch = False  # steps have been sent since the last ReadyForQuery
        self._owes_rollback = False
        # Shapes that autocommit has shown to be what they look like. Not asking again keeps loops fast.
        self._predictable: set[str] = set()

    def receive(self, data: bytes) -> None:
        for framed in self._framer.feed(data):
            self._inbox.append(framed)
            self.backlog += len(framed[1])

    def steps(self) -> Steps:
        exchange, inbox = self.exchange, self._inbox
        yield from self._replies()
        while True:
            while not inbox:
                yield Need.CLIENT
            kind, frame = inbox.popleft()
            self.backlog -= len(frame)
            if kind == frames.QUERY:
                yield from self._query(frame, self._parse(frame[frames.HEADER : -1]))
            elif kind == frames.SYNC:
                yield from self._sync(frame)
            elif kind == frames.EXECUTE:
                yield from self._execute(frame)
            elif kind in (frames.BIND, frames.PARSE, frames.DESCRIBE, frames.CLOSE):
                statement = self._name(kind, frame)
                if statement.kind is Kind.ROUTINE:
                    yield from self._look_up(statement)
                self._in_batch = True
                exchange.send(frame, STEP)
            elif kind == frames.FUNCTION_CALL:
                yield from self._query(frame, [_FUNCTION_CALL])
            else:
                exchange.to_server.append(frame)

    def _parse(self, sql: bytes) -> list[Statement]:
        return sqltext.parse(sql.decode(self.exchange.encoding, "replace"), self.exchange.backslash_escapes)

    def _name(self, kind: int, frame: bytes) -> Statement:
        """Keeps track of named statements and portals, since an Execute carries no SQL."""
        if kind == frames.DESCRIBE:
            return _EMPTY
        name, source = frames.two_strings(frame)
        if kind == frames.BIND:
            # A name that no Parse gave comes from SQL's own PREPARE.
            known = self._prepared.get(source) or self._parse(b"EXECUTE " + source)[0]
            self._portals[name] = known
        elif kind == frames.PARSE:
            known = self._prepared[name] = next(iter(self._parse(source)), _EMPTY)
        else:
            (self._prepared if name[:1] == b"S" else self._portals).pop(name[1:], None)
            known = _EMPTY
        return known

    def _query(self, frame: bytes, statements: list[Statement]) -> Steps:
        exchange = self.exchange
        if exchange.pending:
            yield from self._replies()
        if exchange.skipping:
            exchange.send(frame, ROUND)
            return
        self._recent.extend(statements)
        alone = statements[0].kind if len(statements) == 1 else None
        if alone is Kind.COMMIT:
            yield from self._commit(frame, ROUND)
        elif alone in CONTROL or (alone is None and any(each.kind in CONTROL for each in statements)):
            yield from self._script(frame, statements)
        elif self._in_block:
            for statement in statements:
                self._add(statement)
            exchange.send(frame, ROUND)
            yield from self._replies()
        else:
            yield from self._autocommit(frame, statements, alone)
        self._end_round()

    def _autocommit(self, frame: bytes, statements: list[Statement], alone: Kind | None) -> Steps:
        exchange, transaction = self.exchange, self._transaction
        if alone is Kind.ROUTINE:
            yield from self._look_up(statements[0])
        for statement in statements:
            self._add(statement, may_predict=True)
        exchange.withholding = True
        if alone in (Kind.ROUTINE, Kind.STANDALONE) and not statements[0].cannot_commit:
            yield from self._before_message(survives_error=alone is Kind.ROUTINE)
        elif transaction.in_doubt or (self._wants("before_commit") and any(s.kind is Kind.CHANGE for s in statements)):
            # Inside a transaction there is a moment at which the work is done and not yet committed.
            exchange.ask("BEGIN")
            exchange.send(frame, WRAPPED)
            if any(each.kind is Kind.COPY for each in statements):
                yield from self._replies()  # nothing can be sent ahead of its data
            yield from self._commit(frames.query("COMMIT"), UNWRAP)
            return
        exchange.send(frame, ROUND)
        yield from self._replies()
        yield from self._conclude(not exchange.failed)

    def _script(self, frame: bytes, statements: list[Statement]) -> Steps:
        """A Query with transaction control in it. It cannot be stopped part way, so its text decides."""
        exchange, transaction = self.exchange, self._transaction
        ends = any(each.kind is Kind.COMMIT for each in statements)
        if ends and transaction.in_doubt and not (exchange.aborted or exchange.changed_rows):
            exchange.ask(_HAS_WRITTEN)
            yield from self._replies()
        wrote = exchange.changed_rows or exchange.found
        if exchange.aborted:
            wrote = statements[0].kind is Kind.SAVEPOINT and (wrote or transaction.in_doubt)
        for statement in statements:
            self._add(statement)
        if Script.follow(statements, self._in_block, wrote, to_the_end=True).commits:
            exchange.withholding = True
            yield from self._before_message(survives_error=False)
        exchange.completed = 0
        exchange.send(frame, ROUND)
        yield from self._replies()
        done = Script.follow(statements[: exchange.completed], self._in_block, wrote, to_the_end=not exchange.failed)
        transaction.inside_message = done.commits
        if done.commits or done.left_open is not None:
            yield from self._conclude(done.commits)
            for statement in done.left_open or ():
                self._add(statement)

    def _execute(self, frame: bytes) -> Steps:
        exchange = self.exchange
        portal = frame[frames.HEADER : -5]
        # A portal that no Bind made is a cursor.
        statement = self._portals.get(portal) or self._parse(b"FETCH " + portal)[0]
        kind = statement.kind
        self._recent.append(statement)
        self._in_batch = True
        if kind is Kind.COMMIT:
            yield from self._commit(frame, STEP)
            if not exchange.failed:
                self._in_block = statement.chains
            return
        self._add(statement, may_predict=not self._in_block and frame.endswith(bytes(4)))  # a row limit hides the tag
        if kind in (Kind.ROUTINE, Kind.STANDALONE) and not self._in_block and not statement.cannot_commit:
            yield from self._replies()
            if not exchange.failed:
                yield from self._before_message(survives_error=kind is Kind.ROUTINE)
        exchange.send(frame, STEP)
        if kind is Kind.BEGIN:
            self._in_block = True
        elif kind is Kind.COPY:
            yield from self._replies()
        elif kind is Kind.ROLLBACK:
            yield from self._replies()
            if not exchange.failed:
                yield from self._conclude(False)
                self._in_block = statement.chains

    def _sync(self, frame: bytes) -> Steps:
        exchange = self.exchange
        if self._owes_rollback:
            self._owes_rollback = exchange.skipping = False
            exchange.send(frame, OWN_ROUND)
            exchange.ask("ROLLBACK", extended=True)
        if self._in_block or not self._transaction.shapes:
            exchange.send(frame, SYNC)
            yield from self._replies()
        else:
            yield from self._commit(frame, SYNC)
        self._end_round()

    def _commit(self, frame: bytes, request: Request) -> Steps:
        """Sends the message that commits, stopping before it and after it if the transaction wrote."""
        exchange, transaction = self.exchange, self._transaction
        extended = request in (STEP, SYNC)
        stops = not transaction.inside_message and self._wants("before_commit")
        exchange.withholding = True
        if stops or request is STEP:
            yield from self._replies()
        doomed = exchange.aborted
        if transaction.in_doubt and not (doomed or exchange.changed_rows or transaction.inside_message):
            exchange.ask(_HAS_WRITTEN, extended)
        if stops and not doomed:
            yield from self._replies()
            if (exchange.changed_rows or exchange.found) and not exchange.failed:
                # A commit that a deferred constraint will refuse is no point, so do first what COMMIT would do first.
                exchange.ask("SET CONSTRAINTS ALL IMMEDIATE", extended)
                yield from self._replies()
                if not exchange.failed:
                    yield self._hit("before_commit")
            if exchange.failed and extended:
                self._owes_rollback = request is STEP
            elif exchange.failed:
                frame, request = frames.query("ROLLBACK"), UNWRAP
        exchange.send(frame, request)
        yield from self._replies()
        if request is STEP and exchange.failed:
            exchange.withholding = False  # whether the transaction is over shows at the Sync
        else:
            yield from self._conclude(not (doomed or exchange.failed))

    def _conclude(self, committed: bool) -> Steps:
        """The transaction is over, and the replies that say so are still withheld."""
        exchange, transaction = self.exchange, self._transaction
        wrote = exchange.changed_rows or exchange.found or transaction.inside_message
        if committed and len(transaction.shapes) == 1 and (transaction.in_doubt or not wrote):
            self._learn(*transaction.shapes.values())
        if wrote and (committed or transaction.survives_error):
            self._log.add(self._by, transaction)
            if self._wants("after_commit"):
                yield self._hit("after_commit")
        self._forget_transaction()

    def _learn(self, statement: Statement) -> None:
        exchange = self.exchange
        as_it_looks = exchange.changed_rows if statement.kind is Kind.CHANGE else not exchange.found
        if as_it_looks and statement.kind in (Kind.CHANGE, Kind.READ) and len(self._predictable) < _MOST_PREDICTABLE:
            self._predictable.add(statement.shape)
        else:
            self._predictable.discard(statement.shape)

    def _add(self, statement: Statement, may_predict: bool = False) -> None:
        if statement.kind in CONTROL or statement is _EMPTY:
            return
        self._transaction.add(statement)
        if not (statement.kind in HARMLESS or (may_predict and statement.shape in self._predictable)):
            self._transaction.in_doubt = True

    def _forget_transaction(self) -> None:
        exchange = self.exchange
        exchange.withholding = exchange.changed_rows = exchange.found = False
        self._transaction = Transaction()

    def _end_round(self) -> None:
        exchange = self.exchange
        exchange.withholding = exchange.failed = self._in_batch = False
        self._in_block = exchange.in_block
        if not self._in_block:
            self._portals.clear()  # they end with their transaction, so a client need not close them
            if self._transaction.shapes:
                self._forget_transaction()

    def _look_up(self, routine: Statement) -> Steps:
        """Asks whether a procedure's source has any way to commit. If not, it is a statement like any other."""
        exchange = self.exchange
        if routine.procedure and not (self._in_block or self._in_batch):
            exchange.ask(_CANNOT_COMMIT.format(routine.procedure), extended=True)
            exchange.send(frames.message(frames.SYNC), OWN_ROUND)
            yield from self._replies()
            routine.cannot_commit, exchange.found = exchange.found, False

    def _before_message(self, survives_error: bool) -> Steps:
        transaction = self._transaction
        if not transaction.inside_message:
            transaction.inside_message, transaction.survives_error = True, survives_error
            if self._wants("before_commit"):
                yield self._hit("before_commit")

    def _replies(self) -> Steps:
        """Waits until Postgres has answered everything sent."""
        exchange = self.exchange
        exchange.demand_replies()
        while exchange.pending:
            if exchange.copying:
                yield from self._copy_in()
                exchange.demand_replies()
            else:
                yield Need.SERVER

    def _copy_in(self) -> Steps:
        exchange, inbox = self.exchange, self._inbox
        self._transaction.copies += 1
        begun = inside_message = False
        # Even once the COPY has failed, nothing else can be sent in the middle of a message.
        while exchange.copying or inside_message:
            if not inbox:
                yield Need.CLIENT
                continue
            kind, frame = inbox.popleft()
            self.backlog -= len(frame)
            if kind in (frames.SYNC, frames.FLUSH):
                continue  # Postgres ignores these during a COPY
            is_data = kind <= frames.BULK_UNFINISHED
            if not begun and self._wants("mid_copy"):
                if is_data:
                    start, frame = frames.split_copy_data(frame)
                    exchange.to_server.append(start)
                yield self._hit("mid_copy")
            exchange.to_server.append(frame)
            begun, inside_message = True, kind == frames.BULK_UNFINISHED
            if not is_data:
                exchange.copying = False

    def _hit(self, point: Point) -> Hit:
        around = self._transaction.inside_message and point != "mid_copy"
        note = _INSIDE_MESSAGE.format(point.removesuffix("_commit")) if around else ""
        return Hit(TARGET, point, self._by, self._transaction.sql, tuple(each.text for each in self._recent), note)

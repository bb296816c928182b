"""What a transaction ran, and the Committed events that runs of like transactions make."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from textwrap import shorten

from airflow_chaos.history import Committed, Try
from airflow_chaos.warehouse.sqltext import HARMLESS, Kind, Statement

MOST_IN_ORDER = 1000  # events of one try
MOST_SHAPES = 10_000  # kept of one transaction
_MOST_REPEATS = 200  # texts kept that differ from an earlier one only in their literals
_EVENT_WIDTH = 400


class Transaction:
    __slots__ = ("_repeats", "copies", "in_doubt", "inside_message", "shapes", "survives_error")

    def __init__(self) -> None:
        self.shapes: dict[str, Statement] = {}  # the first statement of each shape
        self._repeats: list[str] = []
        self.copies = 0
        self.in_doubt = False  # it may have written without a tag saying so
        self.inside_message = False
        self.survives_error = False  # a routine that fails keeps what it has committed

    def add(self, statement: Statement) -> None:
        first = self.shapes.get(statement.shape)
        if first is None:
            if len(self.shapes) < MOST_SHAPES:
                self.shapes[statement.shape] = statement
        elif first is not statement and len(self._repeats) < _MOST_REPEATS:
            self._repeats.append(statement.text)

    @property
    def sql(self) -> str:
        return ";\n".join(dict.fromkeys([*(statement.text for statement in self.shapes.values()), *self._repeats]))


@dataclass
class Script:
    """What a message that holds its own BEGIN, COMMIT or ROLLBACK does, going by its text."""

    commits: bool  # something that may have written
    left_open: Sequence[Statement] | None  # what follows its last COMMIT or ROLLBACK, if it has one

    @classmethod
    def follow(cls, statements: Sequence[Statement], in_block: bool, wrote: bool, to_the_end: bool) -> "Script":
        commits, last_end = False, None
        for index, statement in enumerate(statements):
            if statement.kind is Kind.BEGIN:
                in_block = True
            elif statement.kind in (Kind.COMMIT, Kind.ROLLBACK):
                commits |= wrote and statement.kind is Kind.COMMIT
                in_block, wrote, last_end = statement.chains, False, index
            elif statement.kind not in HARMLESS and statement.kind is not Kind.READ:
                wrote = True
        commits |= to_the_end and wrote and not in_block
        return cls(commits, None if last_end is None else statements[last_end + 1 :])


@dataclass(slots=True)
class _Run:
    first: Transaction
    count: int = 1


_Shape = tuple[frozenset[str], int, bool]  # of a transaction: its statements, copies and inside_message


@dataclass(slots=True)
class _Commits:
    """Those of one try."""

    runs: dict[_Shape, _Run] = field(default_factory=dict)  # not yet recorded
    seen: set[_Shape] = field(default_factory=set)
    events: int = 0

    @property
    def in_order(self) -> bool:
        return self.events < MOST_IN_ORDER


class CommitLog:
    """Groups each try's commits until one of another shape comes, or it is flushed.

    A loop that alternates statements would make an event of every commit. So once a try has made many events, only a
    shape that it has never had ends the groups. Counts stay exact, and so does the place where each shape first comes.
    """

    def __init__(self, record: Callable[[Committed], None]) -> None:
        self._record = record
        self._tries: defaultdict[Try, _Commits] = defaultdict(_Commits)

    def add(self, by: Try, transaction: Transaction) -> None:
        commits = self._tries[by]
        shape = frozenset(transaction.shapes), transaction.copies, transaction.inside_message
        if run := commits.runs.get(shape):
            run.count += 1
            return
        if commits.in_order or shape not in commits.seen:
            self.flush(by)
        commits.seen.add(shape)
        commits.runs[shape] = _Run(transaction)

    def flush(self, by: Try) -> None:
        commits = self._tries[by]
        for run in commits.runs.values():
            first = run.first
            texts = tuple(shorten(each.text, _EVENT_WIDTH, placeholder=" …") for each in first.shapes.values())
            self._record(
                Committed(
                    of=by, statements=texts, count=run.count, copies=first.copies, inside_message=first.inside_message
                )
            )
        commits.events += len(commits.runs)
        commits.runs.clear()

    def flush_all(self) -> None:
        for by in self._tries:
            self.flush(by)

    def flush_in_order(self) -> None:
        """Before a point, at which a fault may land. A fault that waits for a late commit stops at every one."""
        for by, commits in self._tries.items():
            if commits.in_order:
                self.flush(by)

"""What a transaction ran, and the Committed events that runs of like transactions make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import shorten

from airflow_chaos.history import Committed, Try
from airflow_chaos.warehouse.sqltext import HARMLESS, Kind, Statement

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
        if self.shapes.setdefault(statement.shape, statement) is not statement and len(self._repeats) < _MOST_REPEATS:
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


class CommitLog:
    """Groups each try's commits until one of another shape comes, or it is flushed."""

    def __init__(self, record: Callable[[Committed], None]) -> None:
        self._record = record
        self._runs: dict[Try, _Run] = {}

    def add(self, by: Try, transaction: Transaction) -> None:
        run = self._runs.get(by)
        if (
            run
            and run.first.shapes.keys() == transaction.shapes.keys()
            and run.first.copies == transaction.copies
            and run.first.inside_message == transaction.inside_message
        ):
            run.count += 1
        else:
            self.flush(by)
            self._runs[by] = _Run(transaction)

    def flush(self, by: Try) -> None:
        if run := self._runs.pop(by, None):
            first = run.first
            texts = tuple(shorten(each.text, _EVENT_WIDTH, placeholder=" …") for each in first.shapes.values())
            self._record(
                Committed(
                    of=by, statements=texts, count=run.count, copies=first.copies, inside_message=first.inside_message
                )
            )

    def flush_all(self) -> None:
        for by in list(self._runs):
            self.flush(by)

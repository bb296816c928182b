"""A run leaves the partitions of earlier dates as it found them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.finding import about
from airflow_chaos.checks.story import Story
from airflow_chaos.history import Committed, FileWritten, History, PartitionChanged, Try
from airflow_chaos.results import Finding
from airflow_chaos.wording import count, listing, names

_CODES = {"lost": "missing-rows", "altered": "changed-rows", "doubled": "duplicate-rows"}
_VERBS = {"lost": "removed", "altered": "changed", "doubled": "doubled"}
_REPAIR = (
    "Delete and write only the partition of the run's own date. "
    "If this is meant, as in a snapshot, ignore the date's column or the path under `tables` in chaos.yaml."
)


def check_partitions(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    defects = defaultdict(list)
    for change in digest.each(PartitionChanged):
        # Dated paths and tables differ only in their digits.
        defects[re.sub(r"\d", "", change.subject), change.change].append(change)
    for changes in defects.values():
        first, subjects = changes[0], names(dict.fromkeys(change.subject for change in changes))
        dates = listing(dict.fromkeys(change.date for change in changes))
        if first.rows is None:
            code, what, of, statement = "changed-files", subjects, _writer_of_file(digest, first.subject), None
        else:
            rows = sum({(each.subject, each.date): each.rows or 0 for each in changes}.values())
            code, what = _CODES[first.change], f"{count(rows, 'row')} of {subjects}"
            of, statement = _writer_of_table(digest, first.subject)
        message = f"{Story(digest).opening()} it {_VERBS[first.change]} {what}, which belonged to {dates}."
        yield about(of, code, message, subject=first.subject, statement=statement, repair=_REPAIR)


def _writer_of_table(digest: Digest, table: str) -> tuple[Try | None, str | None]:
    name = re.escape(table.rpartition(".")[2].strip('"'))
    writes: list[tuple[Committed, str]] = [
        (commit, statement)
        for attempt in digest.attempts
        for commit in attempt.commits
        for statement in commit.statements
        if re.search(rf"\b{name}\b", statement, re.IGNORECASE)
    ]
    writes.sort(key=lambda write: not re.search(r"\b(delete|truncate|drop|update)\b", write[1], re.IGNORECASE))
    return (writes[0][0].of, writes[0][1]) if writes else (None, None)


def _writer_of_file(digest: Digest, path: str) -> Try | None:
    """A removal is not seen, so the task that wrote nearest to the path stands for it."""
    writes = [written for written in digest.each(FileWritten) if digest.runs[written.of.run].role != "earlier"]
    nearest = max(writes, key=lambda written: len(posixpath.commonprefix([written.path, path])), default=None)
    return nearest.of if nearest else None

"""`duplicate-rows`, `missing-rows` and `changed-rows`: the final rows equal a clean run's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from airflow_chaos.checks import repairs
from airflow_chaos.checks.alarms import Occasion, occasions
from airflow_chaos.checks.digest import Attempt, Digest
from airflow_chaos.checks.finding import about
from airflow_chaos.checks.poisoned_retry import blocking_tasks
from airflow_chaos.checks.story import Story, Suspect
from airflow_chaos.evidence import TableComparison
from airflow_chaos.history import Committed, Compared, History, Try
from airflow_chaos.results import Finding
from airflow_chaos.wording import count, quote, sentence

_NAME = r'(?:"[^"]+"|[\w$]+)'
_WRITE = re.compile(
    r"\b(insert\s+into|merge\s+into|copy|update|delete\s+from|truncate|create\s+(?:unlogged\s+)?table|rename\s+to)"
    rf"(?:\s+(?:table|only|if\s+not\s+exists)\b)*\s+({_NAME}(?:\.{_NAME})*)",
    re.IGNORECASE,
)
_HISTORY_NAME = re.compile(r"(?<![a-z])(history|attempts)(?![a-z])")  # perhaps a log, perhaps data
_LOG_NAME = re.compile(r"(?<![a-z])(audit|logs?|errors?|failures?|exceptions?|alerts?)(?![a-z])")
_ADDS_A_ROW = re.compile(r"(?!.*\bon\s+conflict\b)\s*insert\b.*\bvalues\b", re.IGNORECASE | re.DOTALL)
_CLOSES_VERSION = re.compile(r"\b((valid|effective)_(to|until|end)|end_date|is_current|current_flag)\W*=", re.I)
_INCREMENT = re.compile(r'"?\b(\w+)"?\s*=\s*(?:coalesce\s*\(\s*)?(?:[\w"]+\.)?"?\1\b[^=]{0,12}?(?:[-+*]|\|\|)', re.I)


@dataclass(frozen=True)
class _Write:
    commit: Committed
    schema: str | None
    verb: str
    statement: str

    @property
    def of(self) -> Try:
        return self.commit.of


@dataclass(frozen=True)
class _Blame:
    of: Try | None = None
    story: str = ""
    statement: str | None = None
    repair: str = repairs.REPEATED_WRITE


def check_rows(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    tables = [table for compared in digest.each(Compared) for table in compared.tables if differences(table)]
    if not tables:
        return
    story, writes, why = Story(digest), _writes_by_table(digest), occasions(digest)
    blocking = blocking_tasks(story)
    for table in tables:
        *qualifiers, name = table.table.replace('"', "").lower().split(".")
        schema = qualifiers[-1] if qualifiers else "public"
        own = [write for write in writes[name] if write.schema in (None, schema)]
        for code, difference in differences(table).items():
            if code == "duplicate-rows" and _only_logged(digest, table, own, why):
                continue
            if blocking and _left_undone(story, code, own, blocking):
                continue
            blame = _blame_loss(story, own) if code == "missing-rows" else _blame_repeat(story, own)
            message = f"{story.opening()} `{table.table}` {difference}. {blame.story}".rstrip()
            may_be_log = code == "duplicate-rows" and (_HISTORY_NAME.search(name) or _LOG_NAME.search(name))
            yield about(
                blame.of,
                code,
                message,
                subject=table.table,
                statement=blame.statement,
                repair=f"{blame.repair} {repairs.LOG}" if may_be_log else blame.repair,
                table=table,
            )


def differences(table: TableComparison) -> dict[str, str]:
    """Code: what the table does, as the rest of a sentence. A doubtful table can still show a wrong count."""
    if table.doubt and table.rows == table.clean_rows:
        return {}
    found = {}
    totals = f"holds {count(table.rows, 'row')} where a clean run leaves {table.clean_rows:,}"
    if table.duplicated:
        extra = f"holds {count(table.duplicated, 'row')} beyond those that a clean run leaves"
        found["duplicate-rows"] = extra if table.missing else totals
    if table.missing:
        lacking = f"lacks {table.missing:,} of the {count(table.clean_rows, 'row')} that a clean run leaves"
        found["missing-rows"] = lacking if table.duplicated else totals
    if table.changed:
        found["changed-rows"] = f"holds other values than a clean run's in {count(table.changed, 'row')}"
        found["changed-rows"] += _example(table)
    code = next(iter(found), "changed-rows")
    if table.shape == "absent":
        found[code] = f"does not exist, where a clean run leaves it with {count(table.clean_rows, 'row')}"
    elif table.shape == "new":
        found[code] = f"holds {count(table.rows, 'row')}, where a clean run leaves no such table"
    elif table.shape:
        found[code] = f"{found.get(code, 'is not as a clean run leaves it')} ({table.shape.rstrip('.')})"
    return found


def _example(table: TableComparison) -> str:
    for sample in table.changed_samples:
        for column, value, clean in zip(table.columns, sample.row, sample.clean_row or (), strict=False):
            if value != clean:
                shown, clean_shown = ("NULL" if each is None else quote(each, 40) for each in (value, clean))
                return f": `{column}` is {shown} instead of {clean_shown}"
    return ""


def _writes_by_table(digest: Digest) -> dict[str, list[_Write]]:
    writes = defaultdict(list)
    for attempt in digest.attempts:
        for commit in attempt.commits:
            for statement in commit.statements:
                for verb, target in _WRITE.findall(statement):
                    *qualifiers, name = target.replace('"', "").lower().split(".")
                    schema = qualifiers[-1] if qualifiers else None
                    writes[name].append(_Write(commit, schema, verb.split()[0].lower(), statement))
    return writes


def _only_logged(digest: Digest, table: TableComparison, writes: list[_Write], why: dict[int, Occasion]) -> bool:
    """Whether the extra rows only record what happened."""
    kinds = {why.get(id(write.commit)) for write in writes}
    if kinds == {"alarm"}:
        return True
    if kinds and None not in kinds and _LOG_NAME.search(table.table.rpartition(".")[2].lower()):
        return True
    # Tasks write the table too, so every extra row must be one that an alarm surely added.
    alarms = [write for write in writes if why.get(id(write.commit)) == "alarm"]
    clean = digest.start.clean
    if (clean and clean.errors) or not all(_ADDS_A_ROW.match(write.statement) for write in alarms):
        return False
    return table.duplicated <= sum(write.commit.count for write in alarms)


def _left_undone(story: Story, code: str, writes: list[_Write], blocking: set[str]) -> bool:
    """Whether the difference is only that of a run which stopped half-way."""
    if any(write.of.label in blocking and write.verb != "create" for write in writes):
        return False
    suspect = story.suspect(write.of for write in writes)
    return code == "missing-rows" or not (suspect and suspect.again)


def _blame_repeat(story: Story, writes: list[_Write]) -> _Blame:
    """Clearing a task that only reads can expose a defect downstream, so the writer is blamed."""
    suspect = story.suspect(write.of for write in writes)
    if suspect is None:
        return _blame_hidden_write(story)
    own = [write for write in writes if write.of == suspect.of]
    write = max(own, key=lambda each: (_increments(each), each.verb in ("insert", "copy"), each.verb != "create"))
    alike = [each for each in writes if each.verb == write.verb]
    commits = _count_commits(alike, suspect.of)
    batched = commits > 1 or (suspect.again is not None and _count_commits(alike, suspect.again.of) > 1)
    deed = f"committed {quote(write.statement)}" + (f" in {commits:,} batches" if commits > 1 else "")
    repair = _repair(suspect, write, batched)
    if repair == repairs.PLAIN_INSERT and any(
        it.verb == "update" and _CLOSES_VERSION.search(it.statement) for it in own
    ):
        repair = repairs.VERSIONS
    return _Blame(suspect.of, story.tell(suspect, deed, write.commit), write.statement, repair)


def _count_commits(writes: list[_Write], of: Try) -> int:
    return sum({id(write.commit): write.commit.count for write in writes if write.of == of}.values())


def _blame_hidden_write(story: Story) -> _Blame:
    """No statement names the table: a function, a trigger or a view wrote it."""
    suspect = story.committer
    if suspect is None:
        return _Blame()
    statement = _last_statement(suspect.attempt)
    deed = f"committed {quote(statement)}" if statement else "committed"
    return _Blame(suspect.of, story.tell(suspect, deed), statement)


def _blame_loss(story: Story, writes: list[_Write]) -> _Blame:
    suspect = story.suspect(write.of for write in writes)
    victim = story.victim
    if suspect and suspect.touched:
        attempts = story.digest.instance(suspect.of).attempts.values()
        victim = max(attempts, key=lambda attempt: (story.swallowed(attempt), bool(story.touches.on(attempt))))
    if victim is None or not (victim.failed or story.swallowed(victim)):
        blame = _blame_repeat(story, writes)
        repair = repairs.OVERLAP if story.overlapped else repairs.LOST_ROWS
        return _Blame(blame.of, blame.story, blame.statement, repair)
    cut_statement = next((landing.statement for _, landing in story.touches.on(victim) if landing.statement), None)
    if story.swallowed(victim):
        return _Blame(victim.of, story.tell_loss(victim), cut_statement, repairs.SWALLOWED)
    statement = _last_statement(victim)
    if statement is None:
        crashed = any((fault.kind, fault.target) == ("kill", "warehouse") for fault, _ in story.touches.on(victim))
        repair = f"{repairs.LOST_ROWS} {repairs.UNLOGGED}" if crashed else repairs.LOST_ROWS
        return _Blame(victim.of, story.tell_loss(victim), cut_statement, repair)
    loaded_some = any(write.of == victim.of and write.verb in ("insert", "copy", "merge") for write in writes)
    told = f"{story.tell_loss(victim)} {sentence(f'it had already committed {quote(statement)}')}"
    return _Blame(victim.of, told, statement, repairs.PARTIAL_LOAD if loaded_some else repairs.WATERMARK)


def _last_statement(attempt: Attempt) -> str | None:
    statements = [statement for commit in attempt.commits for statement in commit.statements]
    return max(reversed(statements), key=lambda statement: bool(_WRITE.search(statement)), default=None)


def _increments(write: _Write) -> bool:
    return bool(_INCREMENT.search(write.statement))


def _repair(suspect: Suspect, write: _Write, batched: bool) -> str:
    if not suspect.disturbed:
        return repairs.INHERITED
    if _increments(write):
        return repairs.INCREMENT
    if suspect.again and suspect.again.of.run != suspect.of.run:
        return repairs.OVERLAP
    if write.verb not in ("insert", "copy"):
        return repairs.REPEATED_WRITE
    if batched:
        return repairs.BATCHES
    return repairs.PLAIN_COPY if write.verb == "copy" else repairs.PLAIN_INSERT

"""Learns from two clean runs which values of a table rightly differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from psycopg.sql import quote

from airflow_chaos.warehouse.catalog import Table, digest_query, fetch_row
from airflow_chaos.warehouse.difference import differs
from airflow_chaos.warehouse.masks import INEXACT, Mask, Plan, Side, holds_time, is_object, seed_hash
from airflow_chaos.warehouse.naming import is_duration, is_identifier, is_try_number
from airflow_chaos.warehouse.volatile_text import clock_pattern, find_offset, try_numbers

MOST_KEPT_ROWS = 10_000
_MOST_COLUMNS_TRIED = 30
_FIRST_ROWS = 1000


def _per_column(side: Side, rows: tuple[dict[str, str], str], aggregate: str) -> dict[str, Any]:
    """The aggregate of each column, with @ standing for it, in one scan."""
    values, source = rows
    if not values:
        return {}
    selected = ", ".join(aggregate.replace("@", value) for value in values.values())
    return dict(zip(values, fetch_row(side.connection, f"SELECT {selected} FROM {source}"), strict=True))


def _column_digests(side: Side, rows: tuple[dict[str, str], str]) -> dict[str, Any]:
    return _per_column(side, rows, "sum(hashtextextended(@, 0))")


@dataclass
class CleanRuns:
    """One database, as seeded and after each clean run. Learning fills in `plans`."""

    seed: Side
    first: Side
    second: Side
    plans: dict[str, Plan]
    _answers: dict[str, tuple[Any, ...]] = field(default_factory=dict)

    def ask(self, query: str) -> tuple[Any, ...]:
        """Its one row. Snapshots never change, so no query runs twice."""
        if query not in self._answers:
            self._answers[query] = fetch_row(self.second.connection, query)
        return self._answers[query]

    def table(self, label: str) -> Table:
        return self.second.database.tables[label]

    def mask(self, label: str, column: str, *masks: Mask) -> None:
        self.plans[label] = self.plans[label].with_masks({column: masks})

    def update(self, label: str, **changes: object) -> None:
        self.plans[label] = self.plans[label].model_copy(update=changes)

    def doubt(self, label: str, doubt: str, *, unstable: bool = False) -> None:
        plan = self.plans[label]
        self.update(label, doubts=(*plan.doubts, doubt), unstable=plan.unstable or unstable)

    def open_columns(self, label: str) -> list[str]:
        """Those that the user has not ruled on."""
        plan = self.plans[label]
        return [name for name in self.table(label).names if name not in plan.exact and not plan.has(name, "rule")]

    def first_drawn(self, sequence: str | None) -> int | None:
        """The first value that the run drew from a sequence, if it drew any."""
        after = self.second.database.sequences.get(sequence or "")
        before = self.seed.database.sequences.get(sequence or "")
        if after is None or after.last is None:
            return None
        first = after.start
        if before and before.last is not None and before.file == after.file:
            if before.last == after.last:
                return None
            if (after.last - before.last) * after.step > 0:
                first = before.last + after.step
        # A DAG that supplies its own keys often moves the sequence past them with setval.
        return first if after.drawn or after.reads > (after.last - first) // after.step else None

    def holds_any(self, label: str, column: str, condition: str) -> bool:
        values, source = self.second.read(label)
        return bool(self.ask(f"SELECT EXISTS (SELECT FROM {source} WHERE {condition.replace('@', values[column])})")[0])

    def digest(self, side: Side, label: str, names: Sequence[str]) -> str:
        values, source = side.masked(label, self.plans)
        return str(self.ask(digest_query((values[name] for name in names), source))[1])

    def are_identical(self, label: str, names: Sequence[str]) -> bool:
        return self.digest(self.first, label, names) == self.digest(self.second, label, names)

    def disagree(self, label: str, names: Sequence[str]) -> bool:
        """By more than rounding."""
        if self.are_identical(label, names):
            return False
        inexact = any(self.table(label).column(name).kind in INEXACT for name in names)
        return not inexact or differs(self.first, self.second, label, self.plans, names)


def learn_generated(runs: CleanRuns, label: str) -> None:
    """Finds values that two clean runs may agree on, and a retry would not: keys, try numbers and load times."""
    names, side = runs.open_columns(label), runs.second
    raw, source = side.read(label)
    # A column of load times shows in its first rows, which spares matching all the others.
    is_timed = f"bool_or({holds_time('@', side.runs, loosely=False)})"
    timed = _per_column(side, (raw, f"(SELECT * FROM {source} LIMIT {_FIRST_ROWS}) t"), is_timed)
    rest = {name: raw[name] for name in names if not timed[name]}, source
    if runs.table(label).rows > _FIRST_ROWS:
        timed |= _per_column(side, rest, is_timed)
    latest = _per_column(side, rest, "left(max(@), 1000)")
    for name in names:
        first = runs.first_drawn(runs.table(label).column(name).sequence)
        drawn = Mask(kind="sequence", first=first or 0)
        offset = 0 if timed[name] else find_offset(latest[name] or "", side.runs[-1])
        if first is not None and runs.holds_any(label, name, side.is_drawn(drawn, "@", label, name)):
            runs.mask(label, name, drawn)
        elif is_try_number(name) and runs.holds_any(label, name, f"@ ~ '^({try_numbers(side.runs)})$'"):
            runs.mask(label, name, Mask(kind="try"))
        elif timed[name] or offset:
            runs.mask(label, name, Mask(kind="clock", offset=offset))


def learn_varying(runs: CleanRuns, label: str) -> None:
    """Gives each column that still differs between the clean runs the narrowest mask that makes them agree."""
    if runs.are_identical(label, runs.table(label).names):
        return
    one, other = (_column_digests(side, side.masked(label, runs.plans)) for side in (runs.first, runs.second))
    for name in runs.open_columns(label):
        if one[name] == other[name] or not runs.disagree(label, [name]):
            continue
        known = runs.plans[label].masks.get(name, ())
        options = [(*known, Mask(kind="uuid")), (*known, Mask(kind="clock"))]
        if runs.table(label).column(name).kind == "json" and (keys := _varying_keys(runs, label, name)):
            options.append((Mask(kind="keys", keys=tuple(keys)), *known))
        for masks in (*options, (Mask(kind="varies", keeps_null=True),)):
            runs.mask(label, name, *masks)
            if not runs.disagree(label, [name]):
                break
        else:
            runs.mask(label, name, Mask(kind="varies"))


def _varying_keys(runs: CleanRuns, label: str, name: str) -> dict[str, bool]:
    """The top-level keys whose values differ between the clean runs, and whether each holds a number."""
    selects = []
    for side, sign in ((runs.first, 1), (runs.second, -1)):
        values, source = side.read(label)
        objects = f"CASE WHEN {is_object(values[name])} THEN {values[name]}::jsonb END"
        selects.append(f"SELECT key, value, {sign} AS sign FROM {source}, jsonb_each({objects})")
    timeless = f"regexp_replace(value::text, {quote(clock_pattern(runs.second.runs))}, '', 'g')"
    query = (
        """SELECT key, bool_or(value @? 'strict $.** ? (@.type() == "number")') """
        f"FROM ({' UNION ALL '.join(selects)}) e GROUP BY key "
        f"HAVING sum(hashtextextended({timeless}, 0)::numeric * sign) <> 0 ORDER BY key"
    )
    return dict(runs.second.connection.execute(query).fetchall())


def learn_shuffled(runs: CleanRuns, label: str) -> None:
    """Finds a column whose values agree but land on other rows, such as row_number() with no full order."""
    names = runs.table(label).names
    if not runs.disagree(label, names):
        return
    # In a table of an id and a name, leaving out either would do.
    for name in sorted(runs.open_columns(label), key=lambda name: not is_identifier(name))[:_MOST_COLUMNS_TRIED]:
        if not runs.disagree(label, [other for other in names if other != name]):
            runs.mask(label, name, Mask(kind="varies"))
            return
    doubt = f"Two clean runs left different rows in {label}. Make the DAG's output repeatable, or ignore what varies."
    runs.doubt(label, doubt, unstable=True)


def learn_kept(runs: CleanRuns, label: str) -> None:
    """Notes the seed rows that both clean runs left alone, so that their ignored columns are compared after all."""
    plan, seeded = runs.plans[label], runs.seed.database.tables.get(label)
    if not seeded or not 0 < seeded.rows <= MOST_KEPT_ROWS:
        return
    if not any(plan.has(name, "uuid", "keys", "varies") for name in plan.masks):
        return
    seed, *others = (
        f"SELECT {seed_hash(values, plan)} FROM {source}"
        for values, source in (side.read(label) for side in (runs.seed, runs.first, runs.second))
    )
    one, other = ({row[0] for row in runs.seed.connection.execute(f"{seed} INTERSECT {run}")} for run in others)
    if one == other:
        runs.update(label, kept=tuple(sorted(one)))


def raise_doubts(runs: CleanRuns, label: str) -> None:
    """Says where so much is ignored that equal rows would prove nothing."""
    plan, table = runs.plans[label], runs.table(label)
    remedy = "Make it repeatable, or list it under `ignore` for this table in chaos.yaml."
    for name in plan.masks:
        if _may_hide_count(runs, label, name):
            runs.doubt(
                label, f"{name} in {label} differs between two clean runs, and could hide a double count. {remedy}"
            )
    if not plan.masks or not plan.written:
        return
    seeded = runs.seed.database.tables.get(label)
    before: Mapping[str, Any] = _column_digests(runs.seed, runs.seed.read(label)) if seeded and seeded.rows else {}
    after = _column_digests(runs.second, runs.second.read(label))
    written = [name for name in table.names if after[name] != before.get(name)]
    if not written or any(name not in plan.masks or plan.has(name, "rule") for name in written):
        return
    values, source = runs.second.masked(label, runs.plans)
    shown = _per_column(runs.second, (values, source), "count(*) FILTER (WHERE @ !~ '^<[a-z ]+>$')")
    hidden = _per_column(runs.second, (values, source), "bool_or(@ ~ '^<[a-z ]+>$')")
    if all(hidden[name] and shown[name] <= (seeded.rows if seeded else 0) for name in written):
        runs.doubt(
            label,
            f"Every column that the run wrote in {label} is ignored ({', '.join(written)}), so only its rows were "
            "counted. If that is enough, list them under `ignore` for this table in chaos.yaml.",
        )


def _may_hide_count(runs: CleanRuns, label: str, name: str) -> bool:
    def is_measure(name: str) -> bool:
        return not is_identifier(name) and not is_duration(name)

    plan, table = runs.plans[label], runs.table(label)
    if plan.has(name, "keys"):
        return any(numeric and is_measure(key) for key, numeric in _varying_keys(runs, label, name).items())
    if not plan.has(name, "varies") or not is_measure(name) or (name,) in table.keys:
        return False
    # By its values, not its type: a number may be held as text or money, in an array or in JSON.
    numbers = r"'^[{$-]*\d[\d.,e+-]*\}?$'" if table.column(name).kind != "json" else r"'(^|[ \[])-?\d[\d.]*($|[,}\]])'"
    dates_and_ids = r"'^\d{4}-|[a-df-z]'" if table.column(name).kind != "json" else "'^$'"
    return runs.holds_any(label, name, f"@ ~ {numbers}") and not runs.holds_any(label, name, f"@ ~ {dates_and_ids}")

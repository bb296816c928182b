"""Reads one run's rows with the values that rightly differ replaced by placeholders.

A mask replaces values, not columns: a time outside the run, or a key that the sequence did not give, is still compared.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from psycopg.sql import quote

from airflow_chaos.frozen import Frozen
from airflow_chaos.warehouse.catalog import Connection, Database, Table, as_text, row_hash
from airflow_chaos.warehouse.naming import is_update_time
from airflow_chaos.warehouse.snapshot import RunFacts
from airflow_chaos.warehouse.volatile_text import (
    TRY_HINTS,
    UUID,
    clock_hints,
    clock_pattern,
    timestamp_ranges,
    try_numbers,
    try_pattern,
)

LOAD_TIME = "<load time>"
INEXACT = ("float4", "float8", "numeric")

_REASONS = {
    "rule": "ignored in chaos.yaml",
    "sequence": "a sequence gave its values",
    "clock": "holds times that fall within the run",
    "touched": "set to the time of the run when a row is written again",
    "try": "holds the try number",
    "try text": "holds the try number",
    "uuid": "holds random ids",
    "keys": "its keys {keys} differ between two clean runs",
    "varies": "differs between two clean runs",
    "copied": "copied from {parent}, where a sequence gave its values",
    "reference": "refers to {parent}, so the rows that it points to are compared in its place",
}
_temporary_numbers = itertools.count()  # unlike a generator, safe to share between threads


class Mask(Frozen):
    kind: Literal[
        "rule", "sequence", "clock", "touched", "try", "try text", "uuid", "keys", "varies", "copied", "reference"
    ]
    offset: int = 0  # clock: seconds ahead of UTC
    first: int = 0  # sequence: the first value that a run can draw
    sequence: str | None = None  # sequence: its name, if it is not the column's own
    keeps_null: bool = False  # varies: the clean runs agree on where it is NULL
    keys: tuple[str, ...] = ()  # keys: of a JSON object
    parent: str = ""  # copied, reference
    key: str = ""

    @property
    def reason(self) -> str:
        return _REASONS[self.kind].format(keys=", ".join(self.keys), parent=self.parent)


class Plan(Frozen):
    """How to compare one table."""

    masks: dict[str, tuple[Mask, ...]] = {}  # by column, applied in order
    guesses: dict[str, tuple[Mask, ...]] = {}  # what a column may be, tried only if it explains a difference
    exact: tuple[str, ...] = ()  # columns that are never masked
    kept: tuple[int, ...] = ()  # hashes of seed rows that clean runs leave alone, and whose values are not random
    append_only: bool = False
    skipped: bool = False  # the whole table is ignored
    written: bool = False
    unstable: bool = False  # clean runs disagree, so a difference proves nothing
    doubts: tuple[str, ...] = ()
    digest: str = ""  # of the clean rows, masked

    def with_masks(self, masks: Mapping[str, tuple[Mask, ...]]) -> "Plan":
        return self.model_copy(update={"masks": {**self.masks, **masks}})

    def has(self, column: str, *kinds: str) -> bool:
        return any(mask.kind in kinds for mask in self.masks.get(column, ()))


def temporary_name() -> str:
    return f"pg_temp.chaos_{next(_temporary_numbers)}"


@dataclass
class Side:
    """One run's tables: those on the server, or a snapshot's, which are loaded when first needed."""

    connection: Connection
    database: Database
    runs: Sequence[RunFacts]  # all that are being compared, so that equal values are always masked alike
    live_aliases: Mapping[str, str] | None = None  # None for a snapshot
    _loaded: dict[str, str] = field(default_factory=dict)

    def read(self, label: str) -> tuple[dict[str, str], str]:
        """SQL for each column as text, and for FROM."""
        table = self.database.tables[label]
        if self.live_aliases is not None:
            return {column.name: as_text(column, self.live_aliases) for column in table.columns}, f"{table.source} t"
        if label not in self._loaded:
            self._loaded[label] = self._load(table)
        return {name: f"t.c{i}" for i, name in enumerate(table.names)}, f"{self._loaded[label]} t"

    def _load(self, table: Table) -> str:
        name = temporary_name()
        columns = ", ".join(f'c{i} text COLLATE "C"' for i in range(len(table.columns)))
        self.connection.execute(f"CREATE TABLE {name} ({columns})")
        if table.file:
            with table.file.open("rb") as file, self.connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                while block := file.read(1 << 17):
                    copy.write(block)
        if table.rows > 1000:
            self.connection.execute(f"ANALYZE {name}")
        return name

    def masked(self, label: str, plans: Mapping[str, Plan], within: tuple[str, ...] = ()) -> tuple[dict[str, str], str]:
        """As `read`, but masked. `within` names the tables whose references led here."""
        raw, source = self.read(label)
        plan, values = plans[label], dict(raw)
        for number, (name, masks) in enumerate(plan.masks.items()):
            for mask in masks if name in raw else ():
                if mask.kind != "reference":
                    values[name] = self._apply(mask, values[name], label, name)
                elif mask.parent in within:
                    values[name] = f"left({raw[name]}, 0)"
                elif self._holds(mask.parent, mask.key):
                    targets = self._targets(mask, plans, (*within, label))
                    source += f" LEFT JOIN ({targets}) p{number} ON p{number}.key = {raw[name]}"
                    values[name] = f"coalesce(p{number}.target, {raw[name]} || ' (no such row)')"
            if plan.kept and name in raw and plan.has(name, "uuid", "keys", "varies"):
                hashes = quote("{" + ",".join(map(str, plan.kept)) + "}")
                untouched = f"{seed_hash(raw, plan)} = ANY({hashes}::int8[])"
                values[name] = f"CASE WHEN {untouched} THEN {raw[name]} ELSE {values[name]} END"
        return values, source

    def _holds(self, label: str, column: str) -> bool:
        return label in self.database.tables and column in self.database.tables[label].names

    def _targets(self, mask: Mask, plans: Mapping[str, Plan], within: tuple[str, ...]) -> str:
        """Selects each key of the parent table, with what tells its row from the others in any run."""
        table, plan = self.database.tables[mask.parent], plans[mask.parent]
        values, source = self.masked(mask.parent, plans, within)
        natural = next((key for key in table.keys if plan.masks.keys().isdisjoint(key)), None)
        steady = [c.name for c in table.columns if c.kind not in ("float4", "float8") and not is_update_time(c.name)]
        names = [] if plan.skipped else sorted(set(natural or steady) - {mask.key} - set(plan.guesses))
        row = f"ROW({', '.join(values[name] for name in names)})::text"
        for kind in ("clock", "try text"):
            row = self._apply(Mask(kind=kind), row, mask.parent, mask.key)
        key = self.read(mask.parent)[0][mask.key]
        target = f"CASE WHEN {values[mask.key]} = {key} THEN {key} ELSE {quote(mask.parent)} || ' ' || {row} END"
        return f"SELECT {key} AS key, min({target}) AS target FROM {source} GROUP BY 1"

    def _apply(self, mask: Mask, value: str, label: str, name: str) -> str:
        kind = self.database.tables[label].column(name).kind
        match mask.kind:
            case "sequence":
                return f"CASE WHEN {self.is_drawn(mask, value, label, name)} THEN '<from a sequence>' ELSE {value} END"
            case "clock":
                text = _replace(
                    value, clock_pattern(self.runs, mask.offset), clock_hints(self.runs, mask.offset), LOAD_TIME
                )
                if kind != "timestamp":
                    return text
                # The same result, several times faster.
                ranges = timestamp_ranges(self.runs, mask.offset)
                within = " OR ".join(f"({value} >= '{low}' AND {value} < '{high}')" for low, high in reversed(ranges))
                return f"CASE WHEN {within} THEN '{LOAD_TIME}' ELSE {text} END"
            case "touched":
                return f"coalesce({value}, '{LOAD_TIME}')"
            case "try":
                return f"regexp_replace({value}, '^({try_numbers(self.runs)})$', '<try number>')"
            case "try text":
                return _replace(value, try_pattern(self.runs), TRY_HINTS, r"\1<try number>")
            case "uuid" if kind == "uuid":
                return f"left({value}, 0) || '<random id>'"
            case "uuid":
                return f"regexp_replace({value}, '{UUID}', '<random id>', 'g')"
            case "keys":
                without = f"({value}::jsonb - ARRAY[{', '.join(map(quote, mask.keys))}])::text"
                return f"""(CASE WHEN {is_object(value)} THEN {without} ELSE {value} END COLLATE "C")"""
            case "varies" if mask.keeps_null:
                return f"left({value}, 0) || '<ignored>'"
        return """('<ignored>' COLLATE "C")"""

    def is_drawn(self, mask: Mask, value: str, label: str, name: str) -> str:
        """SQL: whether the sequence gave this value during the run. Text such as `INV-0042` goes by its last number."""
        column = self.database.tables[label].column(name)
        state = self.database.sequences.get(mask.sequence or column.sequence or "")
        if state is None or state.last is None:
            return "false"
        number = f"{value}::int8" if column.kind == "integer" else rf"substring({value} FROM '(\d+)\D*$')::numeric"
        low, high = (mask.first, state.last) if state.step > 0 else (state.last, mask.first)
        return f"{number} BETWEEN {low} AND {high}"


def _is_hinted(value: str, hints: Iterable[str]) -> str:
    return f"{value} LIKE ANY(ARRAY[{', '.join(map(quote, hints))}])"


def _replace(value: str, pattern: str, hints: Iterable[str], placeholder: str) -> str:
    replaced = f"regexp_replace({value}, {quote(pattern)}, {quote(placeholder)}, 'g')"
    return f"CASE WHEN {_is_hinted(value, hints)} THEN {replaced} ELSE {value} END"


def holds_time(value: str, runs: Sequence[RunFacts], *, loosely: bool = True) -> str:
    return f"({_is_hinted(value, clock_hints(runs))} AND {value} ~ {quote(clock_pattern(runs, loosely=loosely))})"


def holds_try(value: str, runs: Sequence[RunFacts]) -> str:
    return f"({_is_hinted(value, TRY_HINTS)} AND {value} ~ {quote(try_pattern(runs))})"


def is_object(json_text: str) -> str:
    return rf"starts_with({json_text}, '{{') AND strpos({json_text}, '\u0000') = 0"


def seed_hash(values: Mapping[str, str], plan: Plan) -> str:
    return row_hash(value for name, value in sorted(values.items()) if not plan.has(name, "rule"))

"""Compares the tables of one database, or a set of files read as tables, with what clean runs left."""

import itertools
import re
from collections.abc import Mapping

from psycopg.sql import quote

from airflow_chaos.evidence import Sample, TableComparison
from airflow_chaos.warehouse.baseline import Expected
from airflow_chaos.warehouse.catalog import digest_query, fetch_each
from airflow_chaos.warehouse.difference import Difference, pick
from airflow_chaos.warehouse.masks import Mask, Plan, Side
from airflow_chaos.warehouse.naming import is_update_time
from airflow_chaos.warehouse.volatile_text import clock_pattern, try_pattern

WHOLE_TABLE = "*"
_MOST_GUESSES = 16


def compare_shared(run: Side, expected: Expected) -> list[TableComparison]:
    """One entry for each table that both runs hold and either has written."""
    clean, plans = Side(run.connection, expected.clean, run.runs), expected.plans
    queries = {}
    for label, table in expected.clean.tables.items():
        if label in run.database.tables:
            values, source = run.masked(label, plans)
            queries[label] = digest_query((values[name] for name in table.names if name in values), source)
    digests = fetch_each(run.connection, queries)
    comparisons = []
    for label in queries:
        plan, table, (rows, digest) = plans[label], expected.clean.tables[label], digests[label]
        shape = _other_columns(run.database.tables[label].names, table.names, plan)
        equal = (rows, digest) == (table.rows, plan.digest) and not shape
        if equal and not plan.written:
            continue
        comparison = describe(label, table.names, plan).model_copy(update={"rows": rows, "clean_rows": table.rows})
        if not (equal or plan.skipped or plan.unstable):
            comparison = _compare_rows(run, clean, plans, comparison.model_copy(update={"shape": shape}))
        comparisons.append(comparison)
    return comparisons


def describe(label: str, names: tuple[str, ...], plan: Plan) -> TableComparison:
    if plan.skipped:
        return TableComparison(table=label, ignored={WHOLE_TABLE: Mask(kind="rule").reason})
    return TableComparison(
        table=label,
        columns=tuple(name for name in names if name not in plan.masks),
        ignored=_reasons(plan),
        doubt=" ".join(plan.doubts) or None,
    )


def _reasons(plan: Plan) -> dict[str, str]:
    return {name: "; ".join(dict.fromkeys(mask.reason for mask in masks)) for name, masks in plan.masks.items()}


def _other_columns(names: tuple[str, ...], clean_names: tuple[str, ...], plan: Plan) -> str | None:
    extra = [name for name in names if name not in clean_names]
    lacking = [name for name in clean_names if name not in names and not plan.has(name, "rule")]
    parts = [f"{verb} {', '.join(found)}" for verb, found in (("has", extra), ("lacks", lacking)) if found]
    return f"other columns: it {' and '.join(parts)}" if parts else None


def _compare_rows(run: Side, clean: Side, plans: Mapping[str, Plan], comparison: TableComparison) -> TableComparison:
    label = comparison.table
    table, plan = clean.database.tables[label], plans[label]
    names = [name for name in table.names if name in run.database.tables[label].names]
    difference = Difference(run, clean, label, plans, names)

    def try_masks(masks: Mapping[str, tuple[Mask, ...]], base: Plan, *, must_help: bool) -> None:
        nonlocal plan, difference
        candidate = base.with_masks(masks)
        other = Difference(run, clean, label, {**plans, label: candidate}, names)
        if other.size < difference.size or not must_help:
            plan, difference, other = candidate, other, difference
        other.close()

    # Only a row that seems both lost and gained can be the same row in disguise.
    if difference.surplus and difference.deficit and (masks := _late_masks(run, difference, plan)):
        try_masks(masks, plan, must_help=False)
    base = plan
    differing = difference.differing_columns() if plan.guesses else []
    # Another table's keys may merely have changed places, which leaves the same values in the column.
    choices = [
        [(name, mask) for mask in (*options, None) if not mask or mask.parent != label or name in differing]
        for name, options in plan.guesses.items()
        if name in names
    ]
    for choice in itertools.islice(itertools.product(*choices), _MOST_GUESSES):
        if difference.surplus and difference.deficit and (masks := {name: (mask,) for name, mask in choice if mask}):
            try_masks(masks, base, must_help=True)

    key = next((key for key in table.keys if all(_identifies(name, plan) and name in names for name in key)), ())
    found = difference.classify(key) if difference.size else {}
    difference.close()
    if plan.append_only:
        found.pop("duplicated", None)
    samples = [sample for _, some in found.values() for sample in some]
    places = [place for place, name in enumerate(names) if name not in plan.masks or _tells(samples, place)]
    update: dict[str, object] = {"columns": pick(tuple(names), places), "ignored": _reasons(plan)}
    for kind, (count, some) in found.items():
        update |= {kind: count, f"{kind}_samples": tuple(_narrow(sample, places) for sample in some)}
    return comparison.model_copy(update=update)


def _identifies(name: str, plan: Plan) -> bool:
    return name not in plan.masks or plan.has(name, "reference")


def _late_masks(run: Side, difference: Difference, plan: Plan) -> dict[str, tuple[Mask, ...]]:
    """Masks for what two clean runs could not reveal: today's date, a try number in text, an upsert's update time."""
    is_time, is_try = f"@ ~ {quote(clock_pattern(run.runs))}", f"@ ~ {quote(try_pattern(run.runs))}"
    timed = difference.columns_where(run=is_time, clean=is_time)
    tried = difference.columns_where(run=is_try, clean=is_try)
    is_now = f"@ ~ {quote(clock_pattern(run.runs[-1:], loosely=False) + '|^<load time>$')}"
    filled = difference.columns_where(run=is_now, clean="@ IS NULL")
    masks = {}
    for name in difference.differing_columns():
        touched = name in filled and is_update_time(name)
        wanted = [
            Mask(kind="clock") if (name in timed or touched) and not plan.has(name, "clock") else None,
            Mask(kind="touched") if touched else None,
            Mask(kind="try text") if name in tried else None,
        ]
        if any(wanted) and name not in plan.exact:
            masks[name] = (*plan.masks.get(name, ()), *filter(None, wanted))
    return masks


def _tells(samples: list[Sample], place: int) -> bool:
    """Whether a masked column shows more in the samples than a placeholder."""
    rows = [row for sample in samples for row in (sample.row, sample.clean_row) if row]
    return any(not re.fullmatch(r"<[a-z ]+>", row[place] or "") for row in rows)


def _narrow(sample: Sample, places: list[int]) -> Sample:
    clean_row = None if sample.clean_row is None else pick(sample.clean_row, places)
    return sample.model_copy(update={"row": pick(sample.row, places), "clean_row": clean_row})

"""Compares the tables of one database, or a set of files read as tables, with what clean runs left."""

import itertools
import re
from collections.abc import Mapping

from airflow_chaos.evidence import Sample, TableComparison
from airflow_chaos.warehouse.baseline import Expected
from airflow_chaos.warehouse.catalog import digest_query, fetch_each
from airflow_chaos.warehouse.difference import Difference
from airflow_chaos.warehouse.masks import LOAD_TIME, Mask, Plan, Side, holds_time, holds_try
from airflow_chaos.warehouse.naming import is_update_time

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
    table = clean.database.tables[label]
    names = [name for name in table.names if name in run.database.tables[label].names]
    plan, difference = _smallest_difference(run, clean, label, plans, names)
    key = next((key for key in table.keys if all(_identifies(name, plan) and name in names for name in key)), ())
    found = difference.classify(key) if difference.size else {}
    difference.close()
    if plan.append_only:
        found.pop("duplicated", None)
    samples = [sample for _, some in found.values() for sample in some]
    places = [place for place, name in enumerate(names) if name not in plan.masks or _tells(samples, place)]
    update: dict[str, object] = {"columns": tuple(names[place] for place in places), "ignored": _reasons(plan)}
    for kind, (count, some) in found.items():
        update |= {kind: count, f"{kind}_samples": tuple(_narrow(sample, places) for sample in some)}
    return comparison.model_copy(update=update)


def _smallest_difference(
    run: Side, clean: Side, label: str, plans: Mapping[str, Plan], names: list[str]
) -> tuple[Plan, Difference]:
    """With the masks that only a difference can call for. Each try reads both tables again."""
    plan, difference = plans[label], Difference(run, clean, label, plans, names)
    if difference.is_two_sided and (masks := _late_masks(run, difference, plan)):
        difference.close()
        plan = plan.with_masks(masks)
        difference = Difference(run, clean, label, {**plans, label: plan}, names)
    guesses = _likely_guesses(label, plan, difference) if difference.is_two_sided else {}
    if not guesses:
        return plan, difference
    base, least = plan, difference.size_without(guesses)
    choices = [[(name, mask) for mask in (*options, None)] for name, options in guesses.items()]
    for choice in itertools.islice(itertools.product(*choices), _MOST_GUESSES):
        masks = {name: (mask,) for name, mask in choice if mask}
        if masks and difference.is_two_sided and difference.size > least:
            other = Difference(run, clean, label, {**plans, label: base.with_masks(masks)}, names)
            if other.size < difference.size:
                plan, difference, other = base.with_masks(masks), other, difference
            other.close()
    return plan, difference


def _likely_guesses(label: str, plan: Plan, difference: Difference) -> dict[str, list[Mask]]:
    """Another table's keys may merely have changed places, which leaves the same values in the column.

    A column that keeps all its values is never taken to refer to its own table: one that happens to equal its row's key
    would then not be compared at all.
    """
    guesses = {
        name: [mask for mask in options if mask.parent != label or difference.lacks_values_in(name)]
        for name, options in plan.guesses.items()
        if name in difference.names
    }
    return {name: options for name, options in guesses.items() if options}


def _identifies(name: str, plan: Plan) -> bool:
    return name not in plan.masks or plan.has(name, "reference")


def _late_masks(run: Side, difference: Difference, plan: Plan) -> dict[str, tuple[Mask, ...]]:
    """Masks for what two clean runs could not reveal: today's date, a try number in text, an upsert's update time."""
    differing, is_time, is_try = difference.differing_columns(), holds_time("@", run.runs), holds_try("@", run.runs)
    timed = difference.columns_where(differing, run=is_time, clean=is_time)
    tried = difference.columns_where(differing, run=is_try, clean=is_try)
    is_now = f"(@ = '{LOAD_TIME}' OR {holds_time('@', run.runs[-1:], loosely=False)})"
    touched = difference.columns_where(list(filter(is_update_time, differing)), run=is_now, clean="@ IS NULL")
    masks = {}
    for name in differing:
        wanted = [
            Mask(kind="clock") if name in (*timed, *touched) and not plan.has(name, "clock") else None,
            Mask(kind="touched") if name in touched else None,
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
    row, clean_row = (row and tuple(row[place] for place in places) for row in (sample.row, sample.clean_row))
    return sample.model_copy(update={"row": row, "clean_row": clean_row})

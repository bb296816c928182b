"""Finds columns that refer to generated keys, so that the rows they point to can be compared in their place."""

from collections.abc import Collection

from airflow_chaos.warehouse.masks import Mask
from airflow_chaos.warehouse.naming import is_identifier, refers_to
from airflow_chaos.warehouse.volatile_columns import CleanRuns

Place = tuple[str, str]  # a table and one of its columns


def learn_references(runs: CleanRuns, labels: Collection[str]) -> None:
    generated = [(label, name) for label in labels for name in runs.plans[label].masks if _is_key(runs, label, name)]
    for label in labels:
        guesses = {}
        for name in runs.open_columns(label):
            place = label, name
            if name in runs.table(label).foreign:
                parent = _follow(runs, place)
                if parent != place and runs.plans[parent[0]].has(parent[1], "sequence", "uuid", "varies", "rule"):
                    runs.mask(label, name, _reference(parent))
            elif place not in generated:
                parents = [parent for parent in generated if _could_refer(runs, place, parent)]
                if sure := [parent for parent in parents if _surely_refers(runs, place, parent)]:
                    runs.mask(label, name, _reference(sure[0]))
                elif options := (*map(_reference, parents), *_loose_sequences(runs, place, generated)):
                    guesses[name] = options
        runs.update(label, guesses=guesses)


def _reference(parent: Place) -> Mask:
    return Mask(kind="reference", parent=parent[0], key=parent[1])


def _is_key(runs: CleanRuns, label: str, name: str) -> bool:
    plan, table = runs.plans[label], runs.table(label)
    if name in table.foreign:
        return False
    return plan.has(name, "sequence") or (plan.has(name, "uuid", "varies", "rule") and (name,) in table.keys)


def _follow(runs: CleanRuns, place: Place) -> Place:
    """The end of a chain of foreign keys."""
    seen = set()
    while place not in seen:
        seen.add(place)
        parent = runs.table(place[0]).foreign.get(place[1], place)
        place = parent if parent[0] in runs.plans else place
    return place


def _contains(runs: CleanRuns, parent: Place, child: Place) -> bool:
    (values, source), (keys, parents) = runs.second.read(child[0]), runs.second.read(parent[0])
    own, known = f"(SELECT {values[child[1]]} AS v FROM {source}) c", f"(SELECT {keys[parent[1]]} FROM {parents}) p (k)"
    # -1 and 0 commonly stand for "unknown".
    query = (
        f"SELECT count(*) FILTER (WHERE v NOT IN ('-1', '0')) = 0 AND count(v) < (SELECT count(v) FROM {own}) "
        f"FROM {own} WHERE NOT EXISTS (SELECT FROM {known} WHERE k = v)"
    )
    return bool(runs.ask(query)[0])


def _is_random(runs: CleanRuns, place: Place) -> bool:
    return runs.plans[place[0]].has(place[1], "uuid", "varies")


def _is_named_after(runs: CleanRuns, child: Place, parent: Place) -> bool:
    return refers_to(child[1], runs.table(parent[0]).path[-1], parent[1])


def _could_refer(runs: CleanRuns, child: Place, parent: Place) -> bool:
    # Values alone cannot tell: a total of 100 that is doubled moves just as the last of 100 reloaded keys does.
    named = is_identifier(child[1]) or _is_named_after(runs, child, parent)
    return (named or (_is_random(runs, child) and _is_random(runs, parent))) and _contains(runs, parent, child)


def _surely_refers(runs: CleanRuns, child: Place, parent: Place) -> bool:
    if _is_random(runs, parent):
        return _is_random(runs, child)
    # It may instead hold the source's own ids, which happen to count from 1 as well.
    if child[0] == parent[0] or not _is_named_after(runs, child, parent):
        return False
    rivals = [
        (label, name)
        for label, table in runs.second.database.tables.items()
        for name in table.names
        if label == parent[0] or (is_identifier(name) and refers_to(child[1], table.path[-1], "id"))
    ]
    return not any(_contains(runs, rival, child) for rival in rivals if rival != parent)


def _loose_sequences(runs: CleanRuns, place: Place, generated: list[Place]) -> list[Mask]:
    """Sequences that no table's rows account for: drawn by nextval in a query, or by a staging table since emptied."""
    label, name = place
    if not is_identifier(name) or name in runs.plans[label].masks:
        return []
    accounted = {runs.table(table).column(column).sequence for table, column in generated}
    masks = [
        Mask(kind="sequence", first=first, sequence=sequence)
        for sequence in runs.second.database.sequences
        if sequence not in accounted and (first := runs.first_drawn(sequence)) is not None
    ]
    return [mask for mask in masks if runs.holds_any(label, name, runs.second.is_drawn(mask, "@", label, name))]

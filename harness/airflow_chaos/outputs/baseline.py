"""What a clean run leaves in files, and how a later run is to be compared with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import psycopg

from airflow_chaos.frozen import Frozen
from airflow_chaos.outputs.content import read_content
from airflow_chaos.outputs.listing import File, FileSnapshot, Group, timeless
from airflow_chaos.outputs.records import as_table
from airflow_chaos.scenario.project import TableRule
from airflow_chaos.warehouse.baseline import Baseline, Expected, learn_database
from airflow_chaos.warehouse.catalog import Connection, Database, DsnOf, Table, connect, explain_failure, fetch_row
from airflow_chaos.warehouse.masks import Mask, Side
from airflow_chaos.warehouse.naming import group_by_pattern, learn_patterns
from airflow_chaos.warehouse.rules import find_misspelt, plan_by_rules
from airflow_chaos.warehouse.snapshot import RunFacts
from airflow_chaos.warehouse.volatile_text import UUID, volatile_pattern

SCRATCH = "postgres"
_REMEDY = "Make the DAG's output repeatable, or ignore it under `tables` in chaos.yaml."


class FileBaseline(Frozen):
    doubts: tuple[str, ...]  # one about a file is repeated, word for word, in that file's comparison
    groups: dict[str, Group]
    rows: Expected  # a table for each group that can be read as rows
    runs: tuple[RunFacts, ...]
    rules: dict[str, TableRule]


def is_skipped(label: str, rules: Mapping[str, TableRule]) -> bool:
    return plan_by_rules(Table(path=(label,), columns=()), rules).skipped


def masked_digests(files: Iterable[File], own: RunFacts, runs: Sequence[RunFacts], random_ids: bool) -> list[str]:
    volatile = f"{UUID}|" * random_ids + volatile_pattern(runs)
    return [read_content(file.path, own.aliases, volatile).digest for file in files]


def learn_files(
    dsn_of: DsnOf,
    first: FileSnapshot,
    second: FileSnapshot,
    rules: Mapping[str, TableRule],
    tables: Baseline | None = None,
) -> FileBaseline:
    """With the baseline of the `tables`, a generated key that is exported from one is recognised."""
    runs = (first.facts, second.facts)
    has_output = not all(file.staging for file in second.files)  # or else what looks like staging is the output
    groups, doubts = {}, []
    one: dict[str, Table] = {}
    other: dict[str, Table] = {}
    for number, (pattern, earlier, files) in enumerate(_pair(first, second)):
        label = (files or earlier)[0].label
        staging, skipped = has_output and (files or earlier)[0].staging, is_skipped(label, rules)
        group = Group(files=tuple(files), pattern=pattern, staging=staging, skipped=skipped)
        if skipped:
            pass
        elif len(earlier) != len(files):
            doubt = f"Two clean runs left {len(earlier)} and {len(files)} files like {label}. {_REMEDY}"
            group = group.model_copy(update={"doubt": None if staging else doubt, "unstable": True})
        else:
            a, b = (
                as_table(label, [file.path for file in own], run.facts.aliases, run.folder / f"group-{number}.rows")
                for run, own in ((first, earlier), (second, files))
            )
            if a and b:
                one[label], other[label] = a, b
            else:
                group = _learn_bytes(group, earlier, runs)
        doubts += [group.doubt] if group.doubt else []
        if files:
            groups[label] = group
    rows = Expected()
    if other:
        try:
            with connect(dsn_of(SCRATCH)) as connection:
                rows = learn_database(connection, Database(), Database(tables=one), Database(tables=other), runs, rules)
                rows = _guess_exported_keys(connection, rows, tables) if tables else rows
        except psycopg.Error as error:
            doubts.append(explain_failure("The output files", error))
    doubts += find_misspelt(other.values(), {key: rule for key, rule in rules.items() if "/" in key or key in other})
    return FileBaseline(doubts=(*doubts, *rows.doubts), groups=groups, rows=rows, runs=runs, rules=dict(rules))


def _pair(first: FileSnapshot, second: FileSnapshot) -> list[tuple[str | None, list[File], list[File]]]:
    """The pattern of each group, and its files in each clean run."""
    runs = (first.facts, second.facts)
    ours, theirs = (timeless((file.label for file in run.files), runs) for run in (first, second))
    twins, _ = learn_patterns(ours, theirs)
    varying = group_by_pattern(set(ours) ^ set(theirs), {pattern for _, pattern in twins.values()})
    pattern_of = {name: pattern for pattern, names in varying.items() for name in names}
    members: dict[str, tuple[list[File], list[File]]] = defaultdict(lambda: ([], []))
    for side, (run, names) in enumerate(((first, ours), (second, theirs))):
        for file, name in zip(run.files, names, strict=True):
            members[pattern_of.get(name, name)][side].append(file)
    return [(key if key in varying else None, *files) for key, files in members.items()]


def _learn_bytes(group: Group, earlier: list[File], runs: tuple[RunFacts, RunFacts]) -> Group:
    if Counter(file.content.digest for file in earlier) == Counter(file.content.digest for file in group.files):
        return group
    for random_ids in (False, True):
        one, other = (
            sorted(masked_digests(files, own, runs, random_ids))
            for files, own in zip((earlier, group.files), runs, strict=True)
        )
        if one == other:
            return group.model_copy(update={"random_ids": random_ids})
    doubt = f"Two clean runs left different bytes in {group.files[0].label}. {_REMEDY}"
    return group.model_copy(update={"doubt": None if group.staging else doubt, "unstable": True})


def _guess_exported_keys(connection: Connection, rows: Expected, tables: Baseline) -> Expected:
    """A column may be a copy of a generated key, if it has that key's name and none but its values."""
    files, plans = Side(connection, rows.clean, tables.runs), dict(rows.plans)
    for expected in tables.databases.values():
        warehouse = Side(connection, expected.clean, tables.runs)
        keys = [
            (parent, name)
            for parent, plan in expected.plans.items()
            for name in plan.masks
            if plan.has(name, "sequence", "reference")
        ]
        for parent, name in keys:
            for label, plan in plans.items():
                if name not in rows.clean.tables[label].names or name in plan.exact:
                    continue
                (values, source), (known, table) = files.read(label), warehouse.read(parent)
                others = f"SELECT nullif({values[name]}, '') FROM {source} EXCEPT SELECT {known[name]} FROM {table}"
                if fetch_row(connection, f"SELECT NOT EXISTS ({others})")[0]:
                    guesses = {**plan.guesses, name: (Mask(kind="copied", parent=parent),)}
                    plans[label] = plan.model_copy(update={"guesses": guesses})
    return rows.model_copy(update={"plans": plans})

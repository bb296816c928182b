"""The files after a faulted run, against the clean run's."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import psycopg

from airflow_chaos.evidence import FileComparison, TableComparison
from airflow_chaos.outputs.baseline import SCRATCH, FileBaseline, is_skipped, learn_files, masked_digests
from airflow_chaos.outputs.content import read_content
from airflow_chaos.outputs.listing import File, FileSnapshot, Group, assign, list_files, snapshot_files
from airflow_chaos.outputs.records import as_table, count_records, is_delimited
from airflow_chaos.warehouse.aliases import replace_aliases
from airflow_chaos.warehouse.catalog import Database, DsnOf, connect, explain_failure
from airflow_chaos.warehouse.masks import Side
from airflow_chaos.warehouse.matching import compare_shared, describe
from airflow_chaos.warehouse.snapshot import RunFacts
from airflow_chaos.warehouse.volatile_text import volatile_pattern

__all__ = ["FileBaseline", "FileSnapshot", "compare_files", "find_partial", "learn_files", "snapshot_files"]


def compare_files(
    dsn_of: DsnOf, baseline: FileBaseline, roots: Mapping[str, Path], facts: RunFacts
) -> tuple[FileComparison, ...]:
    """One entry for each file that either run left. Paths are shown with aliases replaced."""
    files = list_files(roots, facts)
    names = assign([file.label for file in files], baseline.groups, (*baseline.runs, facts))
    members: dict[str, list[File]] = defaultdict(list)
    comparisons = []
    for file, name in zip(files, names, strict=True):
        if name:
            members[name].append(file)
        elif not is_skipped(file.label, baseline.rules):
            comparisons.append(
                FileComparison(path=file.label, status="leftover" if file.staging else "extra", bytes=file.bytes)
            )
    groups = {name: group for name, group in baseline.groups.items() if not group.skipped}
    for name, group in groups.items():
        members[name] = _likeliest_first(members[name], group)
        if group.staging:
            spare, members[name] = members[name][len(group.files) :], members[name][: len(group.files)]
            comparisons += [FileComparison(path=file.label, status="leftover", bytes=file.bytes) for file in spare]
    rows = _compare_rows(dsn_of, baseline, members, facts)
    for name, group in groups.items():
        comparisons += _judge(group, members[name], rows.get(name), baseline, facts)
    return tuple(sorted(comparisons, key=lambda comparison: comparison.path))


def _likeliest_first(files: list[File], group: Group) -> list[File]:
    """So that whichever are too many come last."""
    labels, wanted = {file.label for file in group.files}, Counter(file.content.digest for file in group.files)
    ranks = []
    for file in files:
        ranks.append((wanted[file.content.digest] <= 0, file.label not in labels, -file.bytes))
        wanted[file.content.digest] -= 1
    return [files[place] for place in sorted(range(len(files)), key=ranks.__getitem__)]


def _digests(files: Sequence[File]) -> list[str]:
    return [file.content.digest for file in files]


def _compare_rows(
    dsn_of: DsnOf, baseline: FileBaseline, members: Mapping[str, list[File]], facts: RunFacts
) -> dict[str, TableComparison]:
    """For each group that can be read as rows. Postgres is asked only about those whose bytes differ."""
    found, tables = {}, {}
    with tempfile.TemporaryDirectory(prefix="chaos-rows-") as folder:
        for number, (name, clean) in enumerate(baseline.rows.clean.tables.items()):
            files = members[name]
            if sorted(_digests(files)) == sorted(_digests(baseline.groups[name].files)):
                equal = describe(name, clean.names, baseline.rows.plans[name])
                found[name] = equal.model_copy(update={"rows": clean.rows, "clean_rows": clean.rows})
            elif files and (table := as_table(name, [f.path for f in files], facts.aliases, Path(folder, str(number)))):
                # An empty file names no columns, and lacks rows rather than columns.
                tables[name] = table if table.columns else table.model_copy(update={"columns": clean.columns})
        if not tables:
            return found
        try:
            with connect(dsn_of(SCRATCH)) as connection:
                run = Side(connection, Database(tables=tables), (*baseline.runs, facts))
                return found | {comparison.table: comparison for comparison in compare_shared(run, baseline.rows)}
        except psycopg.Error as error:
            doubt = explain_failure("The output files", error)
            return found | {name: TableComparison(table=name, doubt=doubt) for name in tables}


def _judge(
    group: Group, files: list[File], rows: TableComparison | None, baseline: FileBaseline, facts: RunFacts
) -> list[FileComparison]:
    clean = list(group.files)
    doubt = group.doubt or (rows.doubt if rows else None)

    def entry(status: str, file: File | None, twin: File | None) -> FileComparison:
        sizes = {"bytes": file.bytes if file else 0, "clean_bytes": twin.bytes if twin else 0}
        return FileComparison.model_validate({"path": (file or twin or clean[0]).label, "status": status, **sizes})

    ours, theirs = _digests(files), _digests(clean)
    if not rows and not group.unstable and sorted(ours) != sorted(theirs):
        runs = (*baseline.runs, facts)
        ours = masked_digests(files, facts, runs, group.random_ids)
        theirs = masked_digests(clean, baseline.runs[-1], runs, group.random_ids)
    unclaimed = defaultdict(list)
    for digest, twin in zip(theirs, clean, strict=True):
        unclaimed[digest].append(twin)
    same, unmatched = [], []
    for digest, file in zip(ours, files, strict=True):
        if unclaimed[digest]:
            same.append(entry("same", file, unclaimed[digest].pop()))
        else:
            unmatched.append(file)
    lacking = [twin for twins in unclaimed.values() for twin in twins]

    # Rows are compared for the group as a whole, so they may be spread over its files in any way.
    rows_agree = bool(rows and not (rows.duplicated or rows.missing or rows.changed or rows.shape))
    extra = [entry("same" if rows_agree else "extra", file, None) for file in unmatched[len(lacking) :]]
    is_optional = group.staging and group.unstable  # even a clean run may leave fewer
    missing = [] if rows_agree or is_optional else [entry("missing", None, twin) for twin in lacking[len(unmatched) :]]
    paired = [entry("same", file, twin) for file, twin in zip(unmatched, lacking, strict=False)]
    if not rows_agree and not group.unstable:
        blamed = len(paired) if not rows else 0 if extra or missing else 1
        paired[:blamed] = [pair.model_copy(update={"status": "changed"}) for pair in paired[:blamed]]
    entries = extra + missing + paired + same
    return [first.model_copy(update={"rows": rows, "doubt": doubt}) for first in entries[:1]] + entries[1:]


def find_partial(baseline: FileBaseline, label: str, path: Path, facts: RunFacts) -> tuple[int, int] | None:
    """Its size and the clean run's, if the clean run leaves this path and the file is now half-written."""
    runs = (*baseline.runs, facts)
    (name,) = assign([replace_aliases(label, facts.aliases)], baseline.groups, runs, complete=False)
    if not name or baseline.groups[name].staging or baseline.groups[name].skipped or not path.is_file():
        return None
    group = baseline.groups[name]
    clean = min(group.files, key=lambda file: file.bytes)
    content = read_content(path, facts.aliases)
    if content.digest in _digests(group.files):
        return None
    sizes = path.stat().st_size, clean.bytes
    if name in baseline.rows.clean.tables:
        rows = count_records(path)
        if rows is None or rows < min(count_records(file.path) or 0 for file in group.files):
            return sizes
        if clean.content.ends_line:
            return None if content.ends_line else sizes
        if baseline.rows.plans[name].masks or not is_delimited(path):
            return None  # no other file can be cut within its last row and still be read
    volatile = volatile_pattern(runs)
    size = read_content(path, facts.aliases, volatile).size
    whole = read_content(clean.path, baseline.runs[-1].aliases, volatile).size
    # Where even clean runs differ, so may the size of a whole file.
    return sizes if content.broken or size < whole * (0.9 if group.unstable else 1) else None

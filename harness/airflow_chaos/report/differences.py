"""A finding's row and file differences, as a sentence and a small table."""

from dataclasses import dataclass

from airflow_chaos.evidence import FileComparison, Row, Sample, TableComparison
from airflow_chaos.results import Finding
from airflow_chaos.wording import count


@dataclass(frozen=True)
class SampleRow:
    label: str
    cells: Row
    differing: frozenset[int] = frozenset()  # the cells that differ between this run and the clean one


@dataclass(frozen=True)
class Differences:
    caption: str
    columns: tuple[str, ...]
    rows: list[SampleRow]


def differences(finding: Finding, samples: int) -> Differences | None:
    """With at most `samples` rows of each kind."""
    captions = [_file_caption(finding.file)] if finding.file else []
    table = finding.table or (finding.file.rows if finding.file else None)
    if table is None:
        return Differences(captions[0], (), []) if captions else None
    rows = [SampleRow(_multiplicity(sample), sample.row) for sample in table.duplicated_samples[:samples]]
    rows += [SampleRow("missing", sample.row) for sample in table.missing_samples[:samples]]
    for sample in table.changed_samples[:samples]:
        pairs = zip(sample.row, sample.clean_row or (), strict=False)
        differing = frozenset(index for index, (ours, clean) in enumerate(pairs) if ours != clean)
        rows.append(SampleRow("this run", sample.row, differing))
        if sample.clean_row is not None:
            rows.append(SampleRow("clean run", sample.clean_row, differing))
    captions.append(_table_caption(table, "It" if captions else table.table))
    return Differences(" ".join(captions), table.columns, rows)


def _multiplicity(sample: Sample) -> str:
    if sample.count == 1:
        return "extra"
    return count(sample.count, "time") + (f", not {sample.clean_count:,}" if sample.clean_count else "")


def _table_caption(table: TableComparison, name: str) -> str:
    kinds = {"extra": table.duplicated, "missing": table.missing, "changed": table.changed}
    parts = ", ".join(filter(None, [*(f"{number:,} {kind}" for kind, number in kinds.items() if number), table.shape]))
    return f"{name} has {count(table.rows, 'row')}; a clean run leaves {table.clean_rows:,}" + (
        f" ({parts})." if parts else "."
    )


def _file_caption(file: FileComparison) -> str:
    ours = "is missing" if file.status == "missing" else f"has {count(file.bytes, 'byte')}"
    clean = "no such file" if file.status in ("extra", "leftover") else count(file.clean_bytes, "byte")
    return f"{file.path} {ours}; a clean run leaves {clean}."

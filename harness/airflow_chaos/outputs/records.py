"""Reads CSV, JSON Lines and Parquet files as tables."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from airflow_chaos.outputs.content import BROKEN_GZIP, open_unpacked
from airflow_chaos.warehouse.aliases import replace_aliases
from airflow_chaos.warehouse.catalog import Column, Kind, Table

Record = Mapping[str, object]

MOST_COLUMNS = 400  # wider rows may not fit a Postgres page
_UNREADABLE = (ValueError, csv.Error, RecursionError, OSError, *BROKEN_GZIP)
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?")
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t", "\0": r"\\0"})

csv.field_size_limit(1 << 30)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_delimited(path: Path) -> bool:
    return _READERS.get(_suffix(path)) is _csv


def _lines(path: Path) -> Iterator[str]:
    with open_unpacked(path) as file:
        yield from io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape", newline="")  # type: ignore[type-var]


def _csv(path: Path, names: dict[str, None]) -> Iterator[Record]:
    lines = _lines(path)
    first = next(lines, "")
    delimiter = "\t" if _suffix(path) == ".tsv" else max(",;\t|", key=first.count)
    rows = filter(None, csv.reader(itertools.chain([first], lines), delimiter=delimiter, strict=True))
    head = next(rows, [])
    header = [name or f"column {number}" for number, name in enumerate(head, 1)]
    # Data, unlike a header, tends to hold a number, a date or an id.
    if len(set(header)) < len(header) or any(re.match(r"-?\d|[0-9a-f]{8}|.*\d{4}", name) for name in head):
        header, rows = [], filter(None, itertools.chain([head], rows))
    names.update(dict.fromkeys(header))
    for row in rows:
        header += [f"column {number + 1}" for number in range(len(header), len(row))]
        yield dict(zip(header, row, strict=False))


def _json_lines(path: Path, names: dict[str, None]) -> Iterator[Record]:
    for line in filter(str.strip, _lines(path)):
        record = json.loads(line)
        if not isinstance(record, dict):
            raise ValueError("a line is no JSON object")
        yield record


def _parquet(path: Path, names: dict[str, None]) -> Iterator[Record]:
    import pyarrow.parquet

    # `.parquet.gz` often means gzip inside the file, not around it.
    with path.open("rb") as plain:
        is_packed = plain.read(4) != b"PAR1"
    with open_unpacked(path) if is_packed else path.open("rb") as file:
        try:
            parquet = pyarrow.parquet.ParquetFile(file)
            names.update(dict.fromkeys(parquet.schema_arrow.names))
            for batch in parquet.iter_batches(10_000):
                # Python's datetime has no nanoseconds.
                columns = [
                    column.cast("string") if pyarrow.types.is_timestamp(column.type) else column for column in batch
                ]
                yield from pyarrow.RecordBatch.from_arrays(columns, batch.schema.names).to_pylist()
        except pyarrow.ArrowException as error:
            raise ValueError(error) from error


_READERS: dict[str, Callable[[Path, dict[str, None]], Iterator[Record]]] = {
    **dict.fromkeys((".csv", ".tsv"), _csv),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _json_lines),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
}


def _records(paths: Iterable[Path], names: dict[str, None]) -> Iterator[Record]:
    """Adds the name of each column to `names`, those of a file with no rows too."""
    for path in paths:
        if (suffix := _suffix(path)) not in _READERS:
            raise ValueError(f"{suffix} files have no rows")
        for record in _READERS[suffix](path, names):
            if not record.keys() <= names.keys():
                names.update(dict.fromkeys(record))
            yield record


def count_records(path: Path) -> int | None:
    """None if the file cannot be read as rows."""
    try:
        return sum(1 for _ in _records([path], {}))
    except _UNREADABLE:
        return None


def _spell(value: object) -> tuple[str, Kind]:
    if isinstance(value, dict | list):
        text = json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
        return text, "text" if re.search(r"NaN|Infinity", text) else "json"
    text = value.hex() if isinstance(value, bytes) else str(value)
    return text, "numeric" if _NUMBER.fullmatch(text) else "text"


def as_table(label: str, paths: Sequence[Path], aliases: Mapping[str, str], target: Path) -> Table | None:
    """The rows of all these files as one table, stored in `target`. None if any cannot be read as rows."""
    names: dict[str, None] = {}
    kinds: dict[str, Kind] = {}
    try:
        rows = sum(1 for _ in _records(paths, names))  # a first pass, since any line may bring a new key
        if len(names) > MOST_COLUMNS:
            return None
        with target.open("w", encoding="utf-8", newline="") as file:
            for record in _records(paths, {}):
                fields = []
                for name in names:
                    if (value := record.get(name)) is None:
                        fields.append(r"\N")
                        continue
                    text, kind = _spell(value)
                    if text and kinds.setdefault(name, kind) != kind:
                        kinds[name] = "text"
                    fields.append(_storable(replace_aliases(text, aliases)).translate(_ESCAPES))
                file.write("\t".join(fields) + "\n")
    except _UNREADABLE:
        return None
    columns = tuple(
        Column(name=_storable(replace_aliases(name, aliases)), kind=kinds.get(name, "text")) for name in names
    )
    return Table(path=(label,), columns=columns, file=target, rows=rows)


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()

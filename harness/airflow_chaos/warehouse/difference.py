"""The difference between two multisets of rows, worked out inside Postgres."""

from collections.abc import Mapping, Sequence

from airflow_chaos.evidence import Row, Sample
from airflow_chaos.warehouse.catalog import fetch_row
from airflow_chaos.warehouse.masks import INEXACT, Plan, Side, temporary_name

SAMPLES = 5
_LONGEST_VALUE = 120
_NUMBER = r"'^-?\d{1,255}(\.\d{1,255})?(e[+-]?\d{1,3})?$'"


def shorten(value: str) -> str:
    return f"CASE WHEN length({value}) > {_LONGEST_VALUE} THEN left({value}, {_LONGEST_VALUE}) || '…' ELSE {value} END"


def _is_rounding(kind: str) -> str:
    """SQL: whether the numbers a < b differ only as two orders of summing could make them."""
    size = "greatest(abs(a), abs(b))"
    # What is left of a sum that should be zero is tiny and, unlike a tiny measurement, has few binary digits.
    residue = f"{size} < 1e-9 AND " + " AND ".join(
        f"abs({x} * 2::numeric ^ 62 - round({x} * 2::numeric ^ 62)) <= abs({x}) * 2::numeric ^ 62 * 1e-15" for x in "ab"
    )
    long_sum, last_bits, whole = (1e-5, 2.5e-7, 2**24) if kind == "float4" else (1e-12, 1e-15, 2**53)
    close = f"(b - a <= {size} * {long_sum} AND b - a < 0.001) OR ({residue})"
    if kind == "numeric":
        # Decimals are exact, unless they show the 15 to 17 digits of a float.
        digits = ", ".join(f"length(trim(replace(abs({x})::text, '.', ''), '0'))" for x in "ab")
        return f"({close}) AND greatest({digits}) BETWEEN 15 AND 17"
    return f"{close} OR (b - a <= {size} * {last_bits} AND NOT (a = trunc(a) AND b = trunc(b) AND {size} <= {whole}))"


class Difference:
    """A temporary table of the rows that the run holds n times, and the clean run m times, where n <> m."""

    def __init__(self, run: Side, clean: Side, label: str, plans: Mapping[str, Plan], names: Sequence[str]) -> None:
        self.connection, self.names = run.connection, list(names)
        self._columns = [f"c{i}" for i in range(len(names))]
        selects = []
        for side, counts in ((run, ["1 AS n", "0 AS m"]), (clean, ["0", "1"])):
            values, source = side.masked(label, plans)
            selected = [f"{values[name]} AS c{i}" for i, name in enumerate(names)]
            selects.append(f"SELECT {', '.join(selected + counts)} FROM {source}")
        self._table = ""
        self._tally(" UNION ALL ".join(selects))
        for name in self.differing_columns() if self.surplus and self.deficit else ():
            kind = clean.database.tables[label].column(name).kind
            if kind in INEXACT and name not in plans[label].exact:
                self._merge_roundings(f"c{self.names.index(name)}", kind)

    def _tally(self, rows: str) -> None:
        table, columns = temporary_name(), self._columns
        self.connection.execute(
            f"CREATE TABLE {table} AS SELECT {', '.join([*columns, 'sum(n)::int8 AS n', 'sum(m)::int8 AS m'])} "
            f"FROM ({rows}) r GROUP BY {', '.join(columns) or '()'} HAVING sum(n) <> sum(m)"
        )
        self.close()
        self._table = table
        totals = "coalesce(sum(greatest(n - m, 0)), 0)::int8, coalesce(sum(greatest(m - n, 0)), 0)::int8"
        self.surplus, self.deficit = fetch_row(self.connection, f"SELECT {totals} FROM {table}")

    def _merge_roundings(self, column: str, kind: str) -> None:
        """Spells each run of nearly equal numbers as its lowest."""
        numbers = f"SELECT DISTINCT {column} AS text FROM {self._table} WHERE {column} ~ {_NUMBER}"
        pairs = f"SELECT text, lag(text::numeric) OVER (ORDER BY text::numeric) a, text::numeric b FROM ({numbers}) n"
        gaps = f"count(*) FILTER (WHERE ({_is_rounding(kind)}) IS NOT TRUE) OVER (ORDER BY b)"
        groups = f"SELECT text, b, {gaps} AS g FROM ({pairs}) p"
        lowest = f"SELECT text, first_value(text) OVER (PARTITION BY g ORDER BY b) AS lowest FROM ({groups}) g"
        selected = ", ".join(f"coalesce(lowest, {c}) AS {c}" if c == column else c for c in self._columns)
        self._tally(f"SELECT {selected}, n, m FROM {self._table} LEFT JOIN ({lowest}) l ON text = {column}")

    def close(self) -> None:
        if self._table:
            self.connection.execute(f"DROP TABLE {self._table}")

    @property
    def size(self) -> int:
        return int(self.surplus + self.deficit)

    def _ask(self, aggregate: str) -> list[str]:
        """The columns for which the aggregate is true, with @ standing for each."""
        tests = ", ".join(aggregate.replace("@", column) for column in self._columns)
        (answers,) = fetch_row(self.connection, f"SELECT ARRAY[{tests}]::bool[] FROM {self._table}")
        return [name for name, answer in zip(self.names, answers, strict=True) if answer]

    def differing_columns(self) -> list[str]:
        return self._ask("sum(coalesce(hashtextextended(@, 0), 1)::numeric * (n - m)) <> 0")

    def columns_where(self, *, run: str, clean: str) -> list[str]:
        """The columns in which an unmatched row of each run meets its condition."""
        return self._ask(f"bool_or(n > m AND {run}) AND bool_or(n < m AND {clean})")

    def classify(self, key: Sequence[str]) -> dict[str, tuple[int, tuple[Sample, ...]]]:
        """The count and samples of `duplicated`, `missing` and `changed` rows.

        A row that the clean run lacks is paired with one that this run lacks, as a change: by key if there is one.
        Further copies of a row that the clean run holds are never paired.
        """
        if not (self.surplus and self.deficit):
            kind, count = ("duplicated", self.surplus) if self.surplus else ("missing", self.deficit)
            return {kind: (count, self._samples(f"SELECT {self._shown()}, n, m, NULL FROM {self._table}"))}
        differing = self.differing_columns()
        # With the columns that agree first, the rows that belong together tend to get the same rank.
        order = ", ".join(f"c{self.names.index(name)}" for name in sorted(self.names, key=differing.__contains__))
        group = f"ROW({', '.join(f'c{self.names.index(name)}' for name in key)})::text"
        rows = (
            f"SELECT {self._shown()} AS shown, n, m, copy, {group} AS key, "
            f"row_number() OVER (PARTITION BY {group}, m = 0, n > m ORDER BY {order}) AS rank "
            f"FROM {self._table}, generate_series(1, abs(n - m)) copy"
        )
        pairs = temporary_name()
        self.connection.execute(
            f"CREATE TABLE {pairs} AS WITH r AS ({rows}) "
            "SELECT coalesce(a.shown, b.shown) AS shown, coalesce(a.n, b.n) AS n, coalesce(a.m, b.m) AS m, "
            "CASE WHEN a.n > 0 THEN b.shown END AS clean, "
            "CASE WHEN a.n IS NULL THEN 'missing' WHEN b.n IS NULL THEN 'duplicated' ELSE 'changed' END AS kind "
            "FROM (SELECT * FROM r WHERE m = 0) a FULL JOIN (SELECT * FROM r WHERE n < m) b USING (key, rank) "
            "UNION ALL SELECT shown, n, m, NULL, 'duplicated' FROM r WHERE n > m AND m > 0"
        )
        return {
            kind: (count, self._samples(f"SELECT DISTINCT shown, n, m, clean FROM {pairs} WHERE kind = '{kind}'"))
            for kind, count in self.connection.execute(f"SELECT kind, count(*) FROM {pairs} GROUP BY 1").fetchall()
        }

    def _shown(self) -> str:
        return f"ARRAY[{', '.join(map(shorten, self._columns))}]::text[]"

    def _samples(self, query: str) -> tuple[Sample, ...]:
        found = self.connection.execute(f"{query} ORDER BY 1 LIMIT {SAMPLES}")
        return tuple(Sample(row=row, count=n, clean_count=m, clean_row=clean) for row, n, m, clean in found)


def differs(run: Side, clean: Side, label: str, plans: Mapping[str, Plan], names: Sequence[str]) -> bool:
    difference = Difference(run, clean, label, plans, names)
    difference.close()
    return difference.size > 0


def pick(row: Row, places: Sequence[int]) -> Row:
    return tuple(row[place] for place in places)

"""The difference between two multisets of rows, worked out inside Postgres."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from airflow_chaos.evidence import Sample
from airflow_chaos.warehouse.catalog import fetch_row
from airflow_chaos.warehouse.masks import INEXACT, Plan, Side, temporary_name

SAMPLES = 5
_LONGEST_VALUE = 120
_NUMBER = r"'^-?\d+(\.\d+)?(e[+-]?\d\d?\d?)?$'"  # a repeat with an upper bound would be far slower
_FLOAT_DIGITS = 15  # a float that is printed in full shows this many, or up to two more


def shorten(value: str) -> str:
    return f"CASE WHEN length({value}) > {_LONGEST_VALUE} THEN left({value}, {_LONGEST_VALUE}) || '…' ELSE {value} END"


def _tolerance(kind: str) -> float:
    """The share of a long sum that the order of its terms can change."""
    return 1e-5 if kind == "float4" else 1e-12


def _is_rounding(kind: str) -> str:
    """SQL: whether the numbers a < b differ only as two orders of summing could make them."""
    size = "greatest(abs(a), abs(b))"
    # What is left of a sum that should be zero is tiny and, unlike a tiny measurement, has few binary digits.
    residue = f"{size} < 1e-9 AND " + " AND ".join(
        f"abs({x} * 2::numeric ^ 62 - round({x} * 2::numeric ^ 62)) <= abs({x}) * 2::numeric ^ 62 * 1e-15" for x in "ab"
    )
    last_bits, whole = (2.5e-7, 2**24) if kind == "float4" else (1e-15, 2**53)
    close = f"(b - a <= {size} * {_tolerance(kind)} AND b - a < 0.001) OR ({residue})"
    if kind == "numeric":
        # Decimals are exact, unless they show the digits of a float.
        digits = ", ".join(f"length(trim(replace(abs({x})::text, '.', ''), '0'))" for x in "ab")
        return f"({close}) AND greatest({digits}) BETWEEN {_FLOAT_DIGITS} AND {_FLOAT_DIGITS + 2}"
    return f"{close} OR (b - a <= {size} * {last_bits} AND NOT (a = trunc(a) AND b = trunc(b) AND {size} <= {whole}))"


def _differs(text: str) -> str:
    """SQL, an aggregate: whether the two runs hold other multisets of this text."""
    return f"sum(coalesce(hashtextextended({text}, 0), 1)::numeric * (n - m)) <> 0"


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
        kinds = {name: clean.database.tables[label].column(name).kind for name in names}
        inexact = [name for name in names if kinds[name] in INEXACT and name not in plans[label].exact]
        self._rounded: list[str] = []  # the columns in which rounding may be at work
        if inexact and self.is_two_sided:
            long = self._ask(f"bool_or(length(@) >= {_FLOAT_DIGITS})", inexact)
            self._rounded = [name for name in inexact if kinds[name] != "numeric" or name in long]
        steady = self._row(name for name in names if name not in self._rounded)
        for name in self._ask(_differs(f"{steady} || coalesce(@, '')"), self._rounded):
            self._merge_roundings(self._column(name), kinds[name], steady)

    def _column(self, name: str) -> str:
        return self._columns[self.names.index(name)]

    def _row(self, names: Iterable[str]) -> str:
        return f"ROW({', '.join(map(self._column, names))})::text"

    def _tally(self, rows: str) -> None:
        table, columns = temporary_name(), self._columns
        self.connection.execute(
            f"CREATE TABLE {table} AS SELECT {', '.join([*columns, 'sum(n)::int8 AS n', 'sum(m)::int8 AS m'])} "
            f"FROM ({rows}) r GROUP BY {', '.join(columns) or '()'} HAVING sum(n) <> sum(m)"
        )
        self.close()
        self._table = table
        self.surplus, self.deficit = self._totals(table)

    def _totals(self, source: str) -> tuple[int, int]:
        totals = "coalesce(sum(greatest(n - m, 0)), 0)::int8, coalesce(sum(greatest(m - n, 0)), 0)::int8"
        surplus, deficit = fetch_row(self.connection, f"SELECT {totals} FROM {source}")
        return surplus, deficit

    def _merge_roundings(self, column: str, kind: str, steady: str) -> None:
        """Among rows whose `steady` values agree, spells each chain of nearly equal numbers as its lowest."""
        is_number = f"octet_length({column}) < 500 AND {column} ~ {_NUMBER}"
        numbers = f"SELECT *, {steady} AS s, CASE WHEN {is_number} THEN {column}::numeric END AS b"
        rising = "OVER (PARTITION BY s ORDER BY b)"
        pairs = f"SELECT *, lag(b) {rising} AS a FROM ({numbers} FROM {self._table}) n"
        is_gap = f"(a = b OR {_is_rounding(kind)}) IS NOT TRUE"
        chains = f"SELECT *, count(*) FILTER (WHERE {is_gap}) {rising} AS chain FROM ({pairs}) p"
        ours, theirs = (
            f"sum(b * abs(n - m)) FILTER (WHERE {side}) OVER w / sum(abs(n - m)) FILTER (WHERE {side}) OVER w"
            for side in ("n > m", "n < m")
        )
        # Many small steps make a long chain, along which every value could move unseen. So the means must agree too.
        is_still = f"abs({ours} - {theirs}) <= max(abs(b)) OVER w * {_tolerance(kind)} + 2e-9"
        merged = f"CASE WHEN {is_still} THEN first_value({column}) OVER (w ORDER BY b) ELSE {column} END AS {column}"
        selected = ", ".join(merged if each == column else each for each in self._columns)
        self._tally(f"SELECT {selected}, n, m FROM ({chains}) c WINDOW w AS (PARTITION BY s, chain)")

    def close(self) -> None:
        if self._table:
            self.connection.execute(f"DROP TABLE {self._table}")

    @property
    def size(self) -> int:
        return int(self.surplus + self.deficit)

    @property
    def is_two_sided(self) -> bool:
        """Only a row that seems both lost and gained can be the same row in disguise."""
        return bool(self.surplus and self.deficit)

    def _totals_over(self, names: Iterable[str]) -> tuple[int, int]:
        """The surplus and the deficit, if the table had no other columns."""
        group = ", ".join(map(self._column, names)) or "()"
        return self._totals(f"(SELECT sum(n) AS n, sum(m) AS m FROM {self._table} GROUP BY {group}) g")

    def size_without(self, names: Collection[str]) -> int:
        """No masks on these columns can make the size smaller than this."""
        return sum(self._totals_over(name for name in self.names if name not in (*names, *self._rounded)))

    def lacks_values_in(self, name: str) -> bool:
        return self._totals_over([name])[1] > 0

    def _ask(self, aggregate: str, names: Sequence[str]) -> list[str]:
        """Those of the columns for which the aggregate is true, with @ standing for each."""
        if not names:
            return []
        tests = ", ".join(aggregate.replace("@", self._column(name)) for name in names)
        (answers,) = fetch_row(self.connection, f"SELECT ARRAY[{tests}] FROM {self._table}")
        return [name for name, answer in zip(names, answers, strict=True) if answer]

    def differing_columns(self) -> list[str]:
        return self._ask(_differs("@"), self.names)

    def columns_where(self, names: Sequence[str], *, run: str, clean: str) -> list[str]:
        """Those in which an unmatched row of each run meets its condition."""
        return self._ask(f"bool_or(n > m AND {run}) AND bool_or(n < m AND {clean})", names)

    def classify(self, key: Sequence[str]) -> dict[str, tuple[int, tuple[Sample, ...]]]:
        """The count and samples of `duplicated`, `missing` and `changed` rows.

        A row that the clean run lacks is paired with one that this run lacks, as a change: by key if there is one.
        Further copies of a row that the clean run holds are never paired.
        """
        if not self.is_two_sided:
            kind, count = ("duplicated", self.surplus) if self.surplus else ("missing", self.deficit)
            return {kind: (count, self._samples(f"SELECT {self._shown()}, n, m, NULL FROM {self._table}"))}
        differing = self.differing_columns()
        # With the columns that agree first, the rows that belong together tend to get the same rank.
        order = ", ".join(map(self._column, sorted(self.names, key=differing.__contains__)))
        group = self._row(key)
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

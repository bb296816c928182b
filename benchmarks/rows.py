"""Times the comparison of one table at each size: python benchmarks/rows.py 1000000 10000000"""

import argparse
import asyncio
import resource
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from airflow_chaos.stack.postgres import Postgres
from airflow_chaos.stack.programs import find_postgres
from airflow_chaos.warehouse.baseline import learn
from airflow_chaos.warehouse.rows import compare_tables
from airflow_chaos.warehouse.snapshot import RunFacts, take_snapshot

MOST_GROWTH = 1.2  # of the time for each row, from the first size to any other
MOST_MEGABYTES = 300
SETUP = "CREATE TABLE orders (id bigserial, order_id int, customer text, amount numeric, at timestamptz DEFAULT now())"
LOAD = """TRUNCATE orders RESTART IDENTITY; INSERT INTO orders (order_id, customer, amount)
    SELECT i, 'customer ' || mod(i, 1000), mod(i, 9973) * 0.01 FROM generate_series(1, {rows}) i"""
DAMAGE = """UPDATE orders SET amount = amount + 1 WHERE mod(order_id, 100) = 1;
    INSERT INTO orders (order_id, customer, amount)
    SELECT order_id, customer, amount FROM orders WHERE mod(order_id, 100) = 0"""


def measure(server: Postgres, folder: Path, rows: int) -> dict[str, float]:
    def run(script: str) -> RunFacts:
        began = datetime.now(UTC)
        with psycopg.connect(server.dsn()) as connection:
            connection.execute(script)
        return RunFacts(began=began, ended=datetime.now(UTC), aliases={"chaos__3f9a1c07b2de": "<run id>"})

    seconds, load = {}, LOAD.format(rows=rows)
    run(f"DROP TABLE IF EXISTS orders; {SETUP}")
    snapshots = [take_snapshot(server.dsn, "postgres", folder / "seed", None)]
    for name in ("first", "second"):
        facts, start = run(load), time.perf_counter()
        snapshots.append(take_snapshot(server.dsn, "postgres", folder / name, facts))
        seconds["snapshot"] = time.perf_counter() - start
    start = time.perf_counter()
    baseline = learn(server.dsn, *snapshots, {})
    seconds["learn"] = time.perf_counter() - start
    for name, script, wrong in (("equal", load, 0), ("unequal", f"{load}; {DAMAGE}", rows // 100)):
        facts, times = run(script), []
        for _ in range(1 if wrong else 3):  # an equal million takes so little that one time would be mostly noise
            start = time.perf_counter()
            (found,) = compare_tables(server.dsn, baseline, facts)
            times.append(time.perf_counter() - start)
        seconds[name] = statistics.median(times)
        if (found.duplicated, found.changed, found.missing, found.doubt) != (wrong, wrong, 0, None):
            sys.exit(f"The {name} comparison of {rows:,} rows is wrong: {found}")
    return seconds


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1_000_000, 10_000_000], help="multiples of 100")
    sizes = parser.parse_args().sizes
    with tempfile.TemporaryDirectory(dir="/tmp") as data, tempfile.TemporaryDirectory() as snapshots:
        server = Postgres(find_postgres(print), Path(data))
        server.initialize()
        asyncio.run(server.start())
        try:
            first: dict[str, float] = {}
            for rows in sizes:
                seconds = measure(server, Path(snapshots), rows)
                print(f"{rows:>12,} rows:", ", ".join(f"{name} {took:.3f} s" for name, took in seconds.items()))
                if first:
                    ratios = ", ".join(f"{name} {seconds[name] / took:.1f}x" for name, took in first.items())
                    target = f"target for equal and unequal: {MOST_GROWTH * rows / sizes[0]:g}x"
                    print(f"{'':19}{ratios} the time of {sizes[0]:,} ({target})")
                first = first or seconds
        finally:
            asyncio.run(server.discard())
    print(f"Peak memory of the harness: {peak_megabytes():.0f} MB (target: {MOST_MEGABYTES} MB)")


if __name__ == "__main__":
    main()

"""Times a large COPY and many small statements through Toxiproxy alone, and through Toxiproxy and the tap."""

import argparse
import asyncio
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import psycopg
import uvloop
from psycopg import sql
from rows import peak_megabytes

from airflow_chaos.gate import Hit, Release
from airflow_chaos.history import Event, Try
from airflow_chaos.scenario.model import Point
from airflow_chaos.stack.ports import HOST, Port
from airflow_chaos.stack.postgres import USER, Postgres
from airflow_chaos.stack.programs import find_postgres, find_toxiproxy
from airflow_chaos.stack.toxiproxy import Toxiproxy, spawn_toxiproxy
from airflow_chaos.warehouse.tap import Tap

ROW = b"1\t" + b"x" * 125 + b"\n"
MESSAGE = ROW * 64  # 8 KB, as psycopg 2 and psql send
TURNS = 10  # the two routes take turns at a share of the statements, so that other work on the machine slows both alike
Work = Callable[[psycopg.Connection], None]


class NoFaults:
    def wants(self, target: str, point: Point, by: Try) -> bool:
        return False

    async def reached(self, hit: Hit) -> Release:
        return Release.PASS

    def contacted(self, target: str, by: Try) -> None:
        pass

    def record(self, event: Event) -> None:
        pass


def copy(megabytes: int, connection: psycopg.Connection) -> None:
    with connection.cursor().copy("COPY t FROM STDIN") as stream:
        for _ in range(megabytes * 2**20 // len(MESSAGE)):
            stream.write(MESSAGE)


def statements(text: str, count: int, bound: bool, autocommit: bool, connection: psycopg.Connection) -> None:
    connection.autocommit = autocommit
    cursor = connection.cursor() if bound else psycopg.ClientCursor(connection)
    for n in range(count):
        cursor.execute(text, [n])


def seconds(dsn: str, work: Work) -> float:
    with psycopg.connect(dsn) as connection:
        connection.execute("TRUNCATE t")
        connection.commit()
        began = time.perf_counter()
        work(connection)
        connection.commit()
        return time.perf_counter() - began


@asynccontextmanager
async def routes() -> AsyncIterator[list[str]]:
    """Two ways to one Postgres: Toxiproxy alone, then Toxiproxy and the tap."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chaos-bench-", dir="/tmp")))
        postgres_port, api_port, password = Port(), Port(), secrets.token_hex()
        postgres = Postgres(find_postgres(print), folder, postgres_port.number)
        postgres.initialize()
        stack.push_async_callback(postgres.discard)
        await postgres.start()
        with psycopg.connect(postgres.dsn()) as connection:
            connection.execute(sql.SQL("ALTER USER CURRENT_USER PASSWORD {}").format(password))
            connection.execute("CREATE TABLE t (n int, s text)")
            connection.execute("CREATE FUNCTION put(n int) RETURNS void LANGUAGE sql AS 'INSERT INTO t VALUES (n)'")

        tap = Tap(postgres.socket, USER, NoFaults(), {password: Try(task="load")}.get, lambda: None)
        stack.push_async_callback(tap.close)
        process = spawn_toxiproxy(find_toxiproxy(print), api_port.number, folder / "toxiproxy.log")
        stack.callback(process.kill_family)
        toxiproxy = Toxiproxy(api_port.number)
        stack.push_async_callback(toxiproxy.http.close)
        await toxiproxy.wait_ready(process)
        links = [await toxiproxy.link(port) for port in (postgres_port.number, await tap.start())]
        yield [f"postgresql://{USER}:{password}@{HOST}:{link.port}/postgres" for link in links]


async def main(megabytes: int, count: int) -> None:
    share = count // TURNS
    insert = partial(statements, "INSERT INTO t VALUES (%s, 'small')", share)
    cases: list[tuple[str, Work, int, float]] = [
        (f"COPY of {megabytes} MB", partial(copy, megabytes), 1, 1.5),
        (f"{count} inserts, autocommit, simple", partial(insert, False, True), TURNS, 2),
        (f"{count} inserts, autocommit, extended", partial(insert, True, True), TURNS, 2),
        (f"{count} inserts, one transaction", partial(insert, False, False), TURNS, 2),
        (f"{count} SELECT f(), autocommit", partial(statements, "SELECT put(%s)", share, False, True), TURNS, 2),
    ]
    loop = asyncio.get_running_loop()
    print(f"{'':42}{'Toxiproxy':>10}{'with tap':>10}{'ratio':>8}{'target':>8}")
    # The client is a process of its own, as a task is.
    with ProcessPoolExecutor(1, get_context("spawn")) as client:
        async with routes() as dsns:
            for name, work, turns, target in cases:
                pairs = [[await loop.run_in_executor(client, seconds, dsn, work) for dsn in dsns] for _ in range(turns)]
                alone, tapped = map(sum, zip(*pairs, strict=True))
                print(f"{name:42}{alone:9.2f}s{tapped:9.2f}s{tapped / alone:7.2f}x{target:7.1f}x", flush=True)
    print(f"Peak memory of the tap's process: {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--statements", type=int, default=100_000)
    options = parser.parse_args()
    uvloop.run(main(options.megabytes, options.statements))

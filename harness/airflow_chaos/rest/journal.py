"""Every change of state in Airflow's database, in order and with no sampling gaps."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

import psycopg


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A row of `task_instance` or, with no task, of `dag_run`. Times are Unix times."""

    at: float
    read_at: float  # by then it was committed
    dag: str
    run_id: str
    state: str | None = None
    date: str | None = None
    looked: float | None = None  # the scheduler began a pass over the run
    task: str | None = None
    map_index: int = -1
    number: int = 0
    archived: bool = False  # 3.4 keeps an earlier try as a row of its own
    ended: float | None = None
    retry_at: float | None = None
    policy_wait: float | None = None
    observed: bool = True  # False if it passed between two polls
    waited: float | None = None  # no change of state, but how long the retry of try `number` took to come


# Entries are deleted only once they have arrived, since a fault may end the database between commit and reply.
_READ = """
WITH forgotten AS (DELETE FROM chaos.journal WHERE id = ANY(%(delivered)s::bigint[]))
SELECT id, entry, extract(epoch FROM at)::float8, extract(epoch FROM clock_timestamp())::float8
FROM chaos.journal WHERE id <> ALL(%(delivered)s::bigint[]) ORDER BY id
"""
_VACUUM_EVERY = 5000  # entries; autovacuum would come too late for a table that turns over this fast


def installation() -> bytes:
    return files(__package__).joinpath("journal.sql").read_bytes()


class Journal:
    blind = False  # entries wait in their table, so none is missed

    def __init__(self, dsn: str, deliver: Callable[[list[Entry]], None]) -> None:
        self._dsn, self._deliver = dsn, deliver
        self._reader: psycopg.AsyncConnection | None = None
        self._lock = asyncio.Lock()
        self._delivered: list[int] = []
        self._read = 0

    async def follow(self) -> None:
        """Runs until cancelled. Entries wait in their table while the database is down."""
        while True:
            with contextlib.suppress(psycopg.OperationalError):
                async with await psycopg.AsyncConnection.connect(self._dsn, autocommit=True) as listener:
                    await listener.execute("LISTEN chaos")
                    while True:
                        await self.catch_up()
                        async for _ in listener.notifies(stop_after=1):
                            pass
            await asyncio.sleep(0.05)

    async def catch_up(self) -> None:
        """Delivers all that was committed before this call."""
        async with self._lock:
            with contextlib.suppress(psycopg.OperationalError):
                if self._reader is None or self._reader.closed:
                    self._reader = await psycopg.AsyncConnection.connect(self._dsn, autocommit=True)
                rows = await (await self._reader.execute(_READ, {"delivered": self._delivered})).fetchall()
                self._delivered = [number for number, *_ in rows]
                if rows:
                    self._deliver([Entry(at=at, read_at=read_at, **entry) for _, entry, at, read_at in rows])
                self._read += len(rows)
                if self._read > _VACUUM_EVERY:
                    self._read = 0
                    await self._reader.execute("VACUUM (TRUNCATE false) chaos.journal")

    async def close(self) -> None:
        if self._reader:
            await self._reader.close()

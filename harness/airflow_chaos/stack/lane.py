"""A lane: a warehouse and a working folder, which one scenario at a time has to itself."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from airflow_chaos.evidence import TableComparison
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.postgres import hand_over
from airflow_chaos.stack.runtime import Runtime
from airflow_chaos.stack.seeding import seed
from airflow_chaos.warehouse.baseline import Baseline
from airflow_chaos.warehouse.rows import compare_tables
from airflow_chaos.warehouse.snapshot import RunFacts, Snapshot, take_snapshot


class Lane:
    def __init__(self, number: int, runtime: Runtime) -> None:
        name = f"lane-{number}"
        settings = ("shared_buffers=32MB", "max_connections=60", "max_prepared_transactions=10")
        self.workbench = self.warehouse = runtime.postgres(name, settings=settings)
        self.folder = runtime.folder.private / name
        self.work = self.folder / "work"
        self.scratch = self.folder / "scratch"  # holds the tasks' TMPDIR and HOME

    async def reset(self, seeded: Mirror, project: Mirror) -> None:
        await self.warehouse.discard()
        await asyncio.to_thread(self._reset_files, seeded, project)
        await self.warehouse.start()

    def snapshot(self, default_database: str, folder: Path, facts: RunFacts) -> Snapshot:
        return take_snapshot(self.warehouse.dsn, default_database, folder, facts)

    def compare(self, baseline: Baseline, facts: RunFacts) -> tuple[TableComparison, ...]:
        return compare_tables(self.warehouse.dsn, baseline, facts)

    def _reset_files(self, seeded: Mirror, project: Mirror) -> None:
        seeded.copy_to(self.warehouse.data, hand_over)
        project.copy_to(self.work)
        shutil.rmtree(self.scratch, ignore_errors=True)
        for name in ("tmp", "home"):
            (self.scratch / name).mkdir(parents=True)


class Lanes:
    """As many as are asked for at once. Each is reset to the seeded warehouse before it is handed out."""

    def __init__(self, runtime: Runtime, kept: Path) -> None:
        self._runtime, self._kept = runtime, kept
        self._all: list[Lane] = []
        self._free: list[Lane] = []

    async def seed(self, project: Project, again: bool) -> None:
        server = self._runtime.postgres("seed")
        if again:
            await seed(server, Mirror(self._runtime.programs.empty_cluster), project)
            default, folder = project.warehouse.databases[0], self._kept / "seed"
            folder.mkdir()
            snapshot = await asyncio.to_thread(take_snapshot, server.dsn, default, folder, None)
            await server.stop()
            (self._kept / "seed.json").write_text(snapshot.model_dump_json(), encoding="utf-8")
        self._seeded = Mirror(server.data)

    def seed_snapshot(self) -> Snapshot:
        return Snapshot.model_validate_json((self._kept / "seed.json").read_bytes())

    @asynccontextmanager
    async def take(self, project: Mirror) -> AsyncIterator[Lane]:
        if not self._free:
            self._all.append(Lane(len(self._all), self._runtime))
            self._free.append(self._all[-1])
        lane = self._free.pop()
        try:
            await lane.reset(self._seeded, project)
            yield lane
        finally:
            self._free.append(lane)

    async def close(self) -> None:
        await asyncio.gather(*(lane.warehouse.discard() for lane in self._all))

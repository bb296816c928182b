"""A lane: a warehouse and a working folder, which one scenario at a time has to itself."""

import asyncio
import shutil
from pathlib import Path

from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.postgres import Postgres, hand_over
from airflow_chaos.stack.run_folder import RunFolder


class Lane:
    def __init__(self, number: int, folder: RunFolder, postgres: Path) -> None:
        name = f"lane-{number}"
        self.warehouse = Postgres(
            postgres,
            folder.path / name,
            settings=("shared_buffers=32MB", "max_connections=60", "max_prepared_transactions=10"),
            on_start=lambda process: folder.register(name, process),
        )
        self.folder = folder.private / name
        self.work = self.folder / "work"
        self.scratch = self.folder / "scratch"  # holds the tasks' TMPDIR and HOME

    async def reset(self, seeded: Mirror, project: Mirror) -> None:
        await self.warehouse.discard()
        await asyncio.to_thread(self._reset_files, seeded, project)
        await self.warehouse.start()

    def _reset_files(self, seeded: Mirror, project: Mirror) -> None:
        seeded.copy_to(self.warehouse.data, hand_over)
        project.copy_to(self.work)
        shutil.rmtree(self.scratch, ignore_errors=True)
        for name in ("tmp", "home"):
            (self.scratch / name).mkdir(parents=True)

"""Looks at what a scenario's runs left in tables, files and buckets."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from airflow_chaos.evidence import FileComparison
from airflow_chaos.history import Compared
from airflow_chaos.outputs.files import FileBaseline, FileSnapshot, compare_files, learn_files, snapshot_files
from airflow_chaos.runner.trial import Trial
from airflow_chaos.warehouse.baseline import Baseline, learn
from airflow_chaos.warehouse.snapshot import Snapshot

_NOTHING_CHANGED = (
    "The clean run changed none of the compared tables, so equal rows prove nothing. Check that "
    "`attach.warehouse.reset` removes what the DAG writes, and that `dsn_env` and `compare` lead to it."
)


@dataclass(frozen=True)
class Output:
    tables: Snapshot
    files: FileSnapshot | None


async def save_output(trial: Trial, folder: Path) -> Output:
    default, facts, roots = trial.project.warehouse.databases[0], trial.facts(), await trial.wiring.output_roots()
    for name in ("tables", "files"):
        (folder / name).mkdir(parents=True)
    tables = await asyncio.to_thread(trial.lane.snapshot, default, folder / "tables", facts)
    if not (trial.project.outputs or trial.wiring.stores):
        return Output(tables, None)
    return Output(tables, await asyncio.to_thread(snapshot_files, roots, folder / "files", facts))


async def learn_output(trial: Trial, first: Output, second: Output) -> tuple[Baseline, FileBaseline | None]:
    """The trial is the second clean run, whose lane serves as scratch space."""
    dsn, rules, seed = trial.lane.workbench.dsn, trial.project.tables, trial.stack.seed_snapshot()
    assert seed
    tables = await asyncio.to_thread(learn, dsn, seed, first.tables, second.tables, rules)
    plans = (plan for database in tables.databases.values() for plan in database.plans.values())
    if not (trial.stack.own or any(plan.written for plan in plans)):
        tables = tables.model_copy(update={"doubts": (*tables.doubts, _NOTHING_CHANGED)})
    if first.files is None or second.files is None:
        return tables, None
    return tables, await asyncio.to_thread(learn_files, dsn, first.files, second.files, rules, tables)


async def compare_output(trial: Trial) -> None:
    reference, facts = trial.reference, trial.facts()
    if reference is None or reference.tables is None:
        return
    dsn = trial.lane.workbench.dsn
    tables = await asyncio.to_thread(trial.lane.compare, reference.tables, facts)
    files: tuple[FileComparison, ...] = ()
    if reference.files:
        files = await asyncio.to_thread(compare_files, dsn, reference.files, await trial.wiring.output_roots(), facts)
    uploads = [upload for store in trial.wiring.stores for upload in await store.abandoned_uploads()]
    await trial.partitions.record_changes()
    trial.recorder.record(Compared(tables=tables, files=files, abandoned_uploads=tuple(uploads)))

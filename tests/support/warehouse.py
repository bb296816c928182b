"""Plays clean and faulted runs as SQL, on a server that holds no other test's databases."""

import asyncio
import shutil
import tempfile
import uuid
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

from airflow_chaos.scenario.project import TableRule
from airflow_chaos.stack.postgres import Postgres
from airflow_chaos.stack.programs import find_postgres
from airflow_chaos.warehouse.baseline import Baseline, learn
from airflow_chaos.warehouse.rows import compare_tables
from airflow_chaos.warehouse.snapshot import RunFacts, Snapshot, take_snapshot


class Warehouse:
    def __init__(self, server, folder):
        self.dsn_of, self.folder = server.dsn, folder

    def execute(self, script, database="postgres"):
        with psycopg.connect(self.dsn_of(database), autocommit=True) as connection:
            connection.execute(script)

    def reset(self):
        with psycopg.connect(self.dsn_of(), autocommit=True) as connection:
            for (name,) in connection.execute("SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|info)'"):
                connection.execute(f'DROP SCHEMA "{name}" CASCADE')
            connection.execute("CREATE SCHEMA public")

    def seed(self, setup):
        self.reset()
        self.execute(setup)

    def run(self, script, tries=(1,), at=None):
        run_id, began = f"chaos__{uuid.uuid4().hex[:12]}", datetime.now(UTC)
        self.execute(script.replace("RUN_ID", run_id).replace("RANDOM", uuid.uuid4().hex[:8]))
        return RunFacts(began=at or began, ended=at or datetime.now(UTC), aliases={run_id: "<run id>"}, tries=tries)

    def snapshot(self, facts):
        snapshot = take_snapshot(self.dsn_of, "postgres", self.folder / uuid.uuid4().hex, facts)
        return Snapshot.model_validate_json(snapshot.model_dump_json())

    def learn(self, setup, clean, second=None, rules=None, at=None):
        self.setup, snapshots = setup, []
        self.seed(setup)
        seed = self.snapshot(None)
        # Lanes are copies of one data folder. Here each run is seeded anew, which must not look like a restart.
        files = {name: state.file for name, state in seed.databases["postgres"].sequences.items()}
        for script in (clean, second or clean):
            if snapshots:
                self.seed(setup)
                seed = self.snapshot(None) if files else seed
            snapshots.append(self.snapshot(self.run(script, at=at)))
        rules = {key: TableRule(**rule) for key, rule in (rules or {}).items()}
        self.baseline = Baseline.model_validate_json(learn(self.dsn_of, seed, *snapshots, rules).model_dump_json())
        return self.baseline

    def compare(self, script, tries=(1, 2), at=None):
        self.seed(self.setup)
        facts = self.run(script, tries, at)
        return {comparison.table: comparison for comparison in compare_tables(self.dsn_of, self.baseline, facts)}


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = Path(tempfile.mkdtemp(prefix="chaos-test-", dir="/tmp"))
    server = Postgres(find_postgres(print), folder)
    server.initialize()
    asyncio.run(server.start())
    yield Warehouse(server, tmp_path_factory.mktemp("snapshots"))
    asyncio.run(server.discard())
    shutil.rmtree(folder)


def outcome(comparisons):
    """Only what would change a verdict."""
    fields = ("duplicated", "missing", "changed", "shape", "doubt")
    found = {name: {f: getattr(table, f) for f in fields if getattr(table, f)} for name, table in comparisons.items()}
    return {name: differences for name, differences in found.items() if differences}


def check(warehouse, setup, clean, faulted, **options):
    assert warehouse.learn(setup, clean, **options).doubts == ()
    return outcome(warehouse.compare(faulted))

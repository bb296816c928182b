"""The user's own warehouse. Only their reset SQL writes to it: rows are copied out, and compared on this machine."""

import os
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from airflow_chaos.errors import InputError, StackError
from airflow_chaos.evidence import TableComparison
from airflow_chaos.report.masking import Masker
from airflow_chaos.scenario.attach import AttachedWarehouse
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.attach.api import from_environment
from airflow_chaos.stack.postgres import Postgres
from airflow_chaos.warehouse.baseline import Baseline
from airflow_chaos.warehouse.catalog import READ_ONLY, Database, connect, read_catalog
from airflow_chaos.warehouse.rows import compare_snapshot
from airflow_chaos.warehouse.rules import plan_by_rules
from airflow_chaos.warehouse.snapshot import RunFacts, Snapshot, store

_RESET_LOCK_TIMEOUT = "30s"


def _dsn_in(variable: str) -> dict[str, str]:
    try:
        return {key: str(value) for key, value in conninfo_to_dict(from_environment(variable)).items()}
    except psycopg.Error:  # whose message quotes the DSN
        raise InputError(f"{variable} does not hold a DSN such as postgresql://user:password@host/database.") from None


class RemoteWarehouse:
    def __init__(self, settings: AttachedWarehouse, project: Project) -> None:
        self._settings, self._rules = settings, project.tables
        self._default = project.warehouse.databases[0]  # the runner's name for the DSN's database
        self._reader = _dsn_in(settings.dsn_env)
        self._writer = _dsn_in(settings.reset_dsn_env or settings.dsn_env)
        given = [dsn.get(key, "") for dsn in (self._reader, self._writer) for key in ("password", "sslpassword")]
        self.secrets = [*given, os.environ.get("PGPASSWORD", "")]

    def dsn(self, database: str) -> str:
        """Its sessions cannot write, whatever the role may do."""
        named = {} if database == self._default else {"dbname": database}
        return make_conninfo("", **self._reader | named | {"options": READ_ONLY})

    def version(self) -> str:
        try:
            with connect(self.dsn(self._default)) as connection:
                return str(connection.info.parameter_status("server_version")).split()[0]
        except psycopg.Error as error:
            raise StackError(f"The warehouse in {self._settings.dsn_env} did not answer: {self._why(error)}") from None

    def reset(self) -> None:
        for file in self._settings.reset:
            try:
                with psycopg.connect(make_conninfo("", **self._writer), autocommit=True, connect_timeout=30) as session:
                    session.execute(f"SET lock_timeout = '{_RESET_LOCK_TIMEOUT}'")
                    session.execute(file.read_text(encoding="utf-8-sig"))
            except UnicodeDecodeError:
                raise InputError(f"{file} is not UTF-8 text. Save it as that.") from None
            except psycopg.OperationalError as error:
                raise StackError(f"The warehouse could not be reset by {file}: {self._why(error)}") from None
            except psycopg.Error as error:
                remedy = "Correct the SQL, or name a role that may run it in `reset_dsn_env`."
                raise InputError(f"The reset SQL in {file} failed: {self._why(error)}\n{remedy}") from None

    def snapshot(self, folder: Path, facts: RunFacts | None) -> Snapshot:
        """Of the DSN's database alone, and of the tables that `compare` names."""
        folder.mkdir(parents=True, exist_ok=True)
        aliases = facts.aliases if facts else {}
        try:
            with connect(self.dsn(self._default)) as connection:
                database, _ = read_catalog(connection, self._default, self._default, aliases)
                stored = store(connection, self._chosen(database), aliases, folder.absolute() / "0")
        except psycopg.Error as error:
            remedy = f"The role in {self._settings.dsn_env} needs SELECT on the compared tables and on every sequence."
            raise StackError(f"The warehouse could not be read: {self._why(error)}. {remedy}") from None
        return Snapshot(default_database=self._default, databases={self._default: stored}, facts=facts)

    def row_counts(self, snapshot: Snapshot) -> dict[str, int]:
        """Of the tables that a reset must bring back. An empty one is as good as none."""
        tables = snapshot.databases[self._default].tables
        plans = {label: plan_by_rules(table, self._rules) for label, table in tables.items()}
        exact = (label for label, plan in plans.items() if not (plan.skipped or plan.append_only))
        return {label: tables[label].rows for label in exact if tables[label].rows}

    def _chosen(self, database: Database) -> Database:
        kept = {
            label: table
            for label, table in database.tables.items()
            if any(
                fnmatchcase(name, glob) for glob in self._settings.compare for name in (label, ".".join(table.path[1:]))
            )
        }
        for label, table in kept.items():
            foreign = {column: parent for column, parent in table.foreign.items() if parent[0] in kept}
            kept[label] = table.model_copy(update={"foreign": foreign})
        return database.model_copy(update={"tables": kept})

    def _why(self, error: psycopg.Error) -> str:
        return Masker(self.secrets).mask(str(error).strip())


class Workbench:
    """A scratch server on this machine. Its one database stands in for any."""

    def __init__(self, server: Postgres) -> None:
        self._server = server

    def dsn(self, database: str) -> str:
        return self._server.dsn()


class RemoteLane:
    """The only lane. A scenario that needs a part which chaos.yaml does not give it has been refused."""

    def __init__(self, folder: Path, warehouse: RemoteWarehouse | None, workbench: Workbench | None) -> None:
        self._copy, self._warehouse, self._workbench = folder / "copy", warehouse, workbench
        self.seed: Snapshot | None = None

    @property
    def warehouse(self) -> RemoteWarehouse:
        assert self._warehouse
        return self._warehouse

    @property
    def workbench(self) -> Workbench:
        assert self._workbench
        return self._workbench

    def reset(self) -> None:
        """Rows that a reset leaves behind would stand in for those that a fault loses, so it is checked each time."""
        if self._workbench is None:
            return
        self.warehouse.reset()
        if self.seed is None:
            self.seed = self.warehouse.snapshot(self._copy.with_name("seed"), None)
            return
        first, now = map(self.warehouse.row_counts, (self.seed, self._fresh_copy(None)))
        if label := min((label for label, _ in first.items() ^ now.items()), default=None):
            raise InputError(
                f"The reset SQL left {first.get(label, 0)} rows in {label} at first, and {now.get(label, 0)} now. Make "
                "`attach.warehouse.reset` bring that table back, or leave it out of `attach.warehouse.compare`."
            )

    def snapshot(self, default_database: str, folder: Path, facts: RunFacts) -> Snapshot:
        return self.warehouse.snapshot(folder, facts)

    def compare(self, baseline: Baseline, facts: RunFacts) -> tuple[TableComparison, ...]:
        return compare_snapshot(self.workbench.dsn, baseline, self._fresh_copy(facts), facts)

    def _fresh_copy(self, facts: RunFacts | None) -> Snapshot:
        shutil.rmtree(self._copy, ignore_errors=True)
        return self.warehouse.snapshot(self._copy, facts)

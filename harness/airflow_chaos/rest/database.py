"""What the REST API cannot do, done in Airflow's database. These are all the edits that the harness makes."""

import hashlib
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any

import psycopg
from psycopg import sql

from airflow_chaos.errors import StackError
from airflow_chaos.rest import journal
from airflow_chaos.rest.api import USER

_THE_RUN = "dag_id = %(dag)s AND run_id = %(run_id)s"


class AirflowDatabase:
    def __init__(self, dsn: str, version: tuple[int, ...]) -> None:
        self._dsn, self._version = dsn, version
        self._connection: psycopg.AsyncConnection | None = None

    async def prepare(self, role: str, password: str) -> None:
        await self._run(sql.SQL("ALTER ROLE {} PASSWORD {}").format(sql.Identifier(role), sql.Literal(password)))
        await self._run(journal.installation())
        if self._version < (3,):
            # The password is long and random, and Airflow 2 hashes it for every request, so one round is right.
            digest = hashlib.pbkdf2_hmac("sha256", password.encode(), b"chaos", 1).hex()
            await self._run(
                "UPDATE ab_user SET password = %(hash)s WHERE username = %(user)s",
                hash=f"pbkdf2:sha256:1$chaos${digest}",
                user=USER,
            )

    async def remove_journal(self) -> None:
        """Before a migration, whose rewriting of rows is no change of state."""
        await self._run("DROP FUNCTION chaos.note_task, chaos.note_run CASCADE")

    async def parsed_since(self, since: datetime) -> set[str]:
        query = "SELECT dag_id FROM dag JOIN serialized_dag USING (dag_id) WHERE last_parsed_time >= %(since)s"
        return {dag for (dag,) in await self._run(query, since=since)}

    async def import_errors(self, since: datetime) -> dict[str, str]:
        return dict(await self._run("SELECT filename, stacktrace FROM import_error WHERE timestamp >= %(t)s", t=since))

    async def set_pools(self, slots: Mapping[str, int]) -> None:
        for pool, count in slots.items():
            await self._run(
                "INSERT INTO slot_pool (pool, slots, include_deferred) VALUES (%(pool)s, %(slots)s, false) "
                "ON CONFLICT (pool) DO UPDATE SET slots = excluded.slots",
                pool=pool,
                slots=count,
            )

    async def forget_runs(self, dags: Collection[str], run_ids: Collection[str] | None = None) -> None:
        await self._run(
            "DELETE FROM dag_run WHERE dag_id = ANY(%(dags)s) AND (%(all)s OR run_id = ANY(%(run_ids)s))",
            dags=list(dags),
            all=run_ids is None,
            run_ids=list(run_ids or ()),
        )

    async def abandon_run(self, dag: str, run_id: str) -> None:
        """Keeps the scheduler from starting anything more in it."""
        await self._run(f"UPDATE dag_run SET state = 'failed' WHERE {_THE_RUN}", dag=dag, run_id=run_id)
        await self._run(
            f"UPDATE task_instance SET state = 'failed' WHERE {_THE_RUN} "
            "AND state IN ('scheduled', 'queued', 'running', 'deferred', 'restarting')",
            dag=dag,
            run_id=run_id,
        )

    async def seconds_to_reschedule(self, dag: str, run_id: str, task: str) -> float:
        """From the end of the sensor's last poke to its next."""
        query = (
            "SELECT extract(epoch FROM reschedule_date - end_date)::float8 FROM task_reschedule "
            f"WHERE {self._reschedules('AND task_id = %(task)s')} ORDER BY id DESC LIMIT 1"
        )
        rows = await self._run(query, dag=dag, run_id=run_id, task=task)
        return float(rows[0][0]) if rows else 0

    async def rewind(self, dag: str, run_id: str, seconds: float, *, sensors: bool, run_timeout: bool) -> None:
        """Moves the run's timers back, so that Airflow sees that much more time as having passed."""
        due = "retry_at" if self._version >= (3, 4) else "end_date"
        edits = [f"UPDATE task_instance SET {due} = {due} - %(by)s WHERE {_THE_RUN} AND state = 'up_for_retry'"]
        if sensors:  # a sensor's timeout counts from its first poke
            dates = ", ".join(f"{name} = {name} - %(by)s" for name in ("start_date", "end_date", "reschedule_date"))
            edits.append(f"UPDATE task_reschedule SET {dates} WHERE {self._reschedules()}")
        if run_timeout:  # first, or a retry could start in a run that is out of time
            edits.insert(0, f"UPDATE dag_run SET start_date = start_date - %(by)s WHERE {_THE_RUN}")
        for edit in edits:
            await self._run(edit, dag=dag, run_id=run_id, by=timedelta(seconds=seconds))

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    def _reschedules(self, condition: str = "") -> str:
        if self._version < (3,):
            return f"{_THE_RUN} {condition}"
        return f"ti_id IN (SELECT id FROM task_instance WHERE {_THE_RUN} {condition})"

    async def _run(self, query: str | bytes | sql.Composed, **values: object) -> list[Any]:
        failure = None
        for _ in range(3):  # it may lose a deadlock to the scheduler, or find its connection ended by a fault
            try:
                if self._connection is None or self._connection.closed:
                    self._connection = await psycopg.AsyncConnection.connect(self._dsn, autocommit=True)
                cursor = await self._connection.execute(query, values or None)
                return await cursor.fetchall() if cursor.description else []
            except psycopg.OperationalError as error:
                failure = error
        raise StackError(f"Airflow's metadata database failed: {failure}")

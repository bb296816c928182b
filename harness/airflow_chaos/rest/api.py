"""The calls that the harness makes to Airflow's REST API, version 1 (Airflow 2) or 2 (Airflow 3)."""

import base64
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from airflow_chaos.dagspec import Interval
from airflow_chaos.rest.http import Http, HttpError

USER = "chaos"


def run_path(dag: str, run_id: str) -> str:
    return f"/dags/{dag}/dagRuns/{quote(run_id, safe='')}"


def instance_path(dag: str, run_id: str, task: str, map_index: int) -> str:
    return f"{run_path(dag, run_id)}/taskInstances/{quote(task)}" + (f"/{map_index}" if map_index >= 0 else "")


class AirflowApi:
    stale_login: tuple[int, ...] = (401,)

    def __init__(self, base: str | Http, major: int, password: str, user: str = USER) -> None:
        self.http = Http("Airflow's API", base) if isinstance(base, str) else base
        self._major, self._user, self._password = major, user, password
        self._prefix = "/api/v2" if major >= 3 else "/api/v1"

    async def is_up(self) -> bool:
        # The execution API builds its routes at its first request, which would hold the first task up for seconds.
        return await self.http.answers("/execution/health" if self._major >= 3 else f"{self._prefix}/version")

    async def trigger(self, dag: str, run_id: str, date: datetime, interval: Interval, conf: dict[str, Any]) -> None:
        body = {
            "dag_run_id": run_id,
            "logical_date": date.isoformat(),
            "data_interval_start": interval.start.isoformat(),
            "data_interval_end": interval.end.isoformat(),
            "conf": conf,
        }
        if self._major >= 3:  # as in a scheduled run, where tasks can read it
            body["run_after"] = min(interval.end, datetime.now(date.tzinfo)).isoformat()
        await self._call("POST", f"/dags/{dag}/dagRuns", body)

    async def clear(self, dag: str, run_id: str, tasks: Sequence[tuple[str, int]]) -> None:
        """Clears these task instances and what follows them. A map index of -1 means every instance."""
        by_index = self._major >= 3
        body = {
            "dag_run_id": run_id,
            "task_ids": [[task, index] if by_index and index >= 0 else task for task, index in tasks],
            "include_downstream": True,
            # Airflow 2 cannot name an index; the harness asks for one only to clear a failure.
            "only_failed": not by_index and any(index >= 0 for _, index in tasks),
            "reset_dag_runs": True,
            "dry_run": False,
        }
        await self._call("POST", f"/dags/{dag}/clearTaskInstances", body)

    async def tries(self, dag: str, run_id: str, task: str, map_index: int) -> tuple[int, ...]:
        return tuple(sorted({entry["try_number"] for entry in await self.list_tries(dag, run_id, task, map_index)}))

    async def list_tries(self, dag: str, run_id: str, task: str, map_index: int) -> list[dict[str, Any]]:
        reply = await self._call("GET", f"{instance_path(dag, run_id, task, map_index)}/tries")
        return reply.get("task_instances") or reply.get("task_instances_history") or []

    async def _call(self, method: str, path: str, body: object = None) -> Any:
        if not self.http.headers:
            await self._log_in()
        try:
            return await self.http.call(method, self._prefix + path, body)
        except HttpError as error:
            if error.status not in self.stale_login:
                raise
        await self._log_in()  # the token has expired
        return await self.http.call(method, self._prefix + path, body)

    async def _log_in(self) -> None:
        if self._major >= 3:
            self.http.headers = {}
            reply = await self.http.call("POST", "/auth/token", {"username": self._user, "password": self._password})
            credentials = f"Bearer {reply['access_token']}"
        else:
            credentials = "Basic " + base64.b64encode(f"{self._user}:{self._password}".encode()).decode()
        self.http.headers = {"Authorization": credentials}

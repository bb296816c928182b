"""The REST API of someone else's Airflow: their credentials, their CA, and what it tells of DAGs and runs."""

import asyncio
import json
import os
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from airflow_chaos.errors import InputError, StackError
from airflow_chaos.report.masking import Masker
from airflow_chaos.rest.api import AirflowApi, instance_path, run_path
from airflow_chaos.rest.http import Http, HttpError
from airflow_chaos.scenario.attach import AttachSettings
from airflow_chaos.stack.attach.commands import run_user_command

Json = dict[str, Any]
_DEADLINE = 30
_PAGE = 100


def from_environment(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise InputError(f"`attach` in chaos.yaml names the environment variable {name}, which is empty. Export it.")
    return value


def http_to(name: str, url: str, settings: AttachSettings) -> Http:
    context = ssl.create_default_context()
    if settings.ca_file:
        try:
            context.load_verify_locations(settings.ca_file)
        except OSError:
            raise InputError(f"{settings.ca_file} holds no PEM certificate. Correct `attach.ca_file`.") from None
    return Http(f"{name} at {url}", url, context, _DEADLINE)


class RemoteApi(AirflowApi):
    """It adds every credential that it comes by to `secrets`, and keeps them all out of its errors."""

    stale_login = (401, 403)  # Airflow 3 answers 403 to a token from before its key changed

    def __init__(self, settings: AttachSettings, major: int, folder: Path, secrets: list[str]) -> None:
        user, password, self._token = (
            from_environment(name) if name else ""
            for name in (settings.username_env, settings.password_env, settings.token_env)
        )
        super().__init__(http_to("Airflow's API", settings.url, settings), major, password, user)
        self._settings, self._folder, self._secrets = settings, folder, secrets
        secrets += [password, self._token]

    async def get(self, path: str, **query: object) -> Json:
        reply = await self._call("GET", f"{path}?{urlencode(query, doseq=True)}" if query else path)
        if not isinstance(reply, dict):
            raise HttpError(f"{self._settings.url} did not answer GET {path} with JSON. Is a login page in the way?")
        return reply

    async def listing(self, path: str, key: str, **query: object) -> tuple[list[Json], int]:
        """Every item, and the number of pages that it took."""
        items: list[Json] = []
        pages = 0
        while True:
            page = await self.get(path, limit=_PAGE, offset=len(items), **query)
            items, pages = items + page[key], pages + 1
            if not page[key] or len(items) >= page["total_entries"]:
                return items, pages

    async def steady_listing(self, path: str, key: str, identity: Callable[[Json], object]) -> list[Json] | None:
        """As at one moment. Pages are read at different times, so several count only if two readings agree."""
        before = None
        for _ in range(5):
            items, pages = await self.listing(path, key)
            reading = set(map(identity, items))
            if pages == 1 or (reading == before and len(reading) == len(items)):
                return items
            before = reading
        return None

    async def health(self) -> Json:
        return await self.get("/monitor/health" if self._major >= 3 else "/health")

    async def newest_job(self, kind: str) -> int | None:
        """None where jobs are not listed: on Airflow 2, or to this user."""
        try:
            jobs = (await self.get("/jobs", job_type=kind, order_by="-id", limit=1))["jobs"] if self._major >= 3 else []
        except HttpError:
            return None
        return jobs[0]["id"] if jobs else None

    async def set_paused(self, dag: str, paused: bool) -> None:
        await self._call("PATCH", f"/dags/{dag}?update_mask=is_paused", {"is_paused": paused})

    async def end_run(self, dag: str, run_id: str) -> None:
        """Deletes it if it has ended. Otherwise it is failed and left: a task that still runs could write it back."""
        path, deleting = run_path(dag, run_id), False
        try:
            deleting = await self._has_ended(path)
            await (self._call("DELETE", path) if deleting else self._fail(path))
        except HttpError as error:
            # It was noted but never created, or this user may not delete runs.
            if error.status != 404 and not (deleting and error.status == 403):
                raise

    async def _has_ended(self, path: str) -> bool:
        return (await self.get(path))["state"] in ("success", "failed")

    async def _fail(self, path: str) -> None:
        """A scheduler that is in the middle of a pass can undo it, and a teardown task delays it."""
        for _ in range(_DEADLINE):
            await self._call("PATCH", path, {"state": "failed"})
            await asyncio.sleep(1)
            if await self._has_ended(path):
                return
        raise StackError(f"{path} was marked failed, but has not ended after {_DEADLINE} s.")

    async def log(self, dag: str, run_id: str, task: str, map_index: int, number: int) -> str:
        path = f"{instance_path(dag, run_id, task, -1)}/logs/{number}?full_content=true&map_index={map_index}"
        reply = await self._call("GET", path)
        return reply if isinstance(reply, str) else "\n".join(map(json.dumps, reply["content"]))

    async def _call(self, method: str, path: str, body: object = None) -> Any:
        try:
            return await super()._call(method, path, body)
        except HttpError as error:
            mask = Masker(self._secrets).mask
            remedy = f" {self._login_remedy()}" if error.status in self.stale_login else ""
            raise HttpError(mask(str(error).strip()) + remedy, error.status, mask(error.body)) from None

    def _login_remedy(self) -> str:
        settings = self._settings
        if settings.token_env:
            return f"Check the token in {settings.token_env}. If it expires, use `token_command`, which is renewed."
        if settings.token_command:
            return "Check the token that `token_command` prints, and the role of its user."
        backend = "" if self._major >= 3 else ", and that `[api] auth_backends` has basic_auth"
        return f"Check {settings.username_env}, {settings.password_env} and that user's role{backend}."

    async def _log_in(self) -> None:
        if command := self._settings.token_command:
            self._token = (await run_user_command(command, self._folder, self._secrets)).strip()
        if not (command or self._token):
            await super()._log_in()
        elif len(self._token.split()) != 1:
            raise InputError("The token is not one word. `token_env` or `token_command` must give the token alone.")
        else:
            self.http.headers = {"Authorization": f"Bearer {self._token}"}
        if (credential := self.http.headers["Authorization"].split()[1]) not in self._secrets:
            self._secrets.append(credential)

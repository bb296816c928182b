"""Finds out what is at the other end. It only reads, but for healing what a killed command left."""

import asyncio
import re
from dataclasses import dataclass
from pathlib import Path

from airflow_chaos.errors import InputError, StackError
from airflow_chaos.rest.http import HttpError
from airflow_chaos.scenario.attach import AttachSettings
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.attach.api import http_to
from airflow_chaos.stack.attach.healing import heal_leftovers
from airflow_chaos.stack.attach.warehouse import RemoteWarehouse
from airflow_chaos.stack.cache import Say
from airflow_chaos.stack.programs import find_postgres

_OLDEST = (2, 10)  # the first to list a task's tries
_SAMPLED = (
    "Airflow was watched through its REST API, in real time. States that passed between two looks were rebuilt from "
    "its records, and are marked as not observed. Callbacks, XCom, files and requests were not checked."
)
_NO_CLEAN_RUN = (
    "With no `attach.warehouse.reset` there was no clean run, so of the rows only `expect.tables` was checked."
)


@dataclass(frozen=True)
class Target:
    settings: AttachSettings
    airflow_version: str
    postgres_version: str
    postgres: Path | None  # this machine's, on which rows are compared
    notices: tuple[str, ...]
    toxiproxy = True  # there are no built-in cuts here

    @property
    def version(self) -> tuple[int, ...]:
        return _series(self.airflow_version)


def find_target(project: Project, say: Say) -> Target:
    settings = project.attach
    assert settings
    if settings.may_disrupt != settings.host:
        raise InputError(
            f"chaos.yaml does not state that {settings.host} may be disrupted. Scenarios start runs there, and its "
            f"faults and reset SQL strike everyone who uses it. If that is fine, add `may_disrupt: {settings.host}` "
            "under `attach`."
        )
    asyncio.run(heal_leftovers(project.root, settings.url, say))
    version = asyncio.run(_airflow_version(settings))
    if _series(version) < _OLDEST:
        raise InputError(f"{settings.url} runs Airflow {version}, whose API does not list tries. Attach needs 2.10.")
    resets = bool(settings.warehouse and settings.warehouse.reset)
    return Target(
        settings,
        airflow_version=version,
        postgres_version=RemoteWarehouse(settings.warehouse, project).version() if settings.warehouse else "",
        postgres=find_postgres(say) if resets else None,
        notices=(_SAMPLED,) if resets else (_SAMPLED, _NO_CLEAN_RUN),
    )


def _series(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


async def _airflow_version(settings: AttachSettings) -> str:
    async with http_to("Airflow's API", settings.url, settings) as http:
        for prefix in ("/api/v2", "/api/v1"):
            try:
                reply = await http.call("GET", f"{prefix}/version")
            except HttpError as error:
                if error.status is None:
                    distrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
                    remedy = "For a private CA, set `attach.ca_file`." if distrusted else "Check `attach.url`."
                    raise StackError(f"{error}. {remedy}") from None
            else:
                if isinstance(reply, dict) and "version" in reply:
                    return str(reply["version"])
    raise StackError(
        f"{settings.url} answers neither /api/v2/version nor /api/v1/version as Airflow does. "
        "Set `attach.url` to the address of Airflow's UI, with no /api and no login page in front of it."
    )

"""What the REST API shows of Airflow's own parts."""

import asyncio
from dataclasses import dataclass

from airflow_chaos.rest.http import HttpError
from airflow_chaos.stack.attach.api import RemoteApi

_JOBS = {"scheduler": "SchedulerJob", "triggerer": "TriggererJob", "dag-processor": "DagProcessorJob"}
_PATIENCE = 10  # seconds; a frozen server neither answers nor refuses


@dataclass(frozen=True)
class Pulse:
    healthy: bool | None  # None if the API does not say
    job: int | None = None  # a restarted part has a new one

    def shows_outage_since(self, before: "Pulse") -> bool:
        replaced = None not in (before.job, self.job) and self.job != before.job
        return replaced or (before.healthy is True and self.healthy is False)


async def take_pulse(api: RemoteApi, part: str) -> Pulse:
    try:
        async with asyncio.timeout(_PATIENCE):
            health = await api.health()
    except (HttpError, TimeoutError) as error:
        is_down = not isinstance(error, HttpError) or error.may_pass
        return Pulse(False if is_down and part in ("api-server", "metadata-db") else None)
    if part == "api-server":
        return Pulse(True)
    key = "metadatabase" if part == "metadata-db" else part.replace("-", "_")
    status = (health.get(key) or {}).get("status")
    return Pulse(status == "healthy" if status else None, await api.newest_job(_JOBS[part]) if part in _JOBS else None)

"""The changes of state in the harness's own runs, as far as polling the REST API shows them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from airflow_chaos.dagspec import DagSpec
from airflow_chaos.errors import ChaosError, StackError
from airflow_chaos.rest.api import run_path
from airflow_chaos.rest.http import HttpError
from airflow_chaos.rest.journal import Entry
from airflow_chaos.stack.attach.api import Json, RemoteApi
from airflow_chaos.stack.attach.timeline import Course, Record, unix_time
from airflow_chaos.stack.base import RunKey

_ENDED = ("success", "failed")


@dataclass
class Followed:
    state: str | None = None
    looked: float = field(default_factory=time.time)  # when the last whole look at it began
    courses: dict[tuple[str, int], Course] = field(default_factory=lambda: defaultdict(Course))


class PolledJournal:
    def __init__(self, api: RemoteApi, dags: Mapping[str, DagSpec], version: tuple[int, ...], every: float) -> None:
        self._api, self._dags, self._version, self._every = api, dags, version, every
        self.deliver: Callable[[list[Entry]], None] = lambda entries: None
        self.runs: dict[RunKey, Followed] = {}
        self.failure: StackError | None = None
        self.answered_at = time.monotonic()
        self._lock = asyncio.Lock()

    @property
    def blind(self) -> bool:
        return self.failure is not None

    async def follow(self) -> None:
        while True:
            await self.catch_up()
            await asyncio.sleep(self._every)

    async def catch_up(self) -> None:
        async with self._lock:
            try:
                for key, run in list(self.runs.items()):
                    entries = await self._look(key, run)
                    if key in self.runs:
                        self.deliver(entries)
            except Exception as error:  # the stack's obituary tells of it, unless a fault explains it
                named = error if isinstance(error, ChaosError) else f"Airflow's reply was not understood: {error!r}"
                self.failure = error if isinstance(error, StackError) else StackError(named)
            else:
                self.failure, self.answered_at = None, time.monotonic()

    async def forget(self, key: RunKey) -> Followed | None:
        async with self._lock:
            self.failure = None
            return self.runs.pop(key, None)

    async def close(self) -> None:
        self.runs.clear()

    async def _look(self, key: RunKey, followed: Followed) -> list[Entry]:
        """The run is read before its tasks, so that one which has ended comes with their last states."""
        (dag, run_id), began = key, time.time()
        run = await self._api.get(run_path(*key))
        rows = await self._api.steady_listing(f"{run_path(*key)}/taskInstances", "task_instances", _identity)
        if rows is None:
            raise HttpError(f"The tasks of {dag} changed between the pages of every listing of them.")
        order = {name: place for place, name in enumerate(self._dags[dag].tasks)}
        looks = []
        # Upstream first: the clocks of Airflow's machines may disagree, but a task never starts before its cause.
        for row in sorted(rows, key=lambda row: (order.get(row["task_id"], len(order)), row["map_index"])):
            instance, now = (row["task_id"], row["map_index"]), Record.of(row)
            now = now.numbered_as_before_3_4() if self._version >= (3, 4) else now
            listed = await self._api.list_tries(*key, *instance) if followed.courses[instance].needs_tries(now) else []
            looks.append((instance, now, {it["try_number"]: Record.of(it) for it in listed}))
        since, read_at = followed.looked, time.time()

        def placed(at: float | None) -> float:
            """It happened since the last look, whatever Airflow's clock says."""
            return min(max(at or read_at, since), read_at)

        def run_entry(state: str, at: str | None) -> Entry:
            followed.state, date = state, run.get("logical_date")
            return Entry(at=placed(unix_time(at)), read_at=read_at, dag=dag, run_id=run_id, state=state, date=date)

        entries = []
        if followed.state is None or (followed.state in _ENDED and run["state"] not in _ENDED):
            entries.append(run_entry("queued", run.get("queued_at") or run["start_date"]))
        if followed.state == "queued" and run["state"] != "queued":
            entries.append(run_entry("running", run["start_date"]))
        entries += [
            Entry(
                **vars(replace(change, at=placed(change.at))),
                read_at=read_at,
                dag=dag,
                run_id=run_id,
                task=task,
                map_index=map_index,
            )
            for (task, map_index), now, tries in looks
            for change in followed.courses[task, map_index].advance(now, tries)
        ]
        if run["state"] != followed.state:
            entries.append(run_entry(run["state"], run["end_date"]))
        followed.looked = began
        return entries


def _identity(row: Json) -> object:
    return row["task_id"], row["map_index"], row["try_number"], row["state"]

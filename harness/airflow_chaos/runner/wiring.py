"""The relays between one scenario's tasks and their targets: task, then proxy, then tap or service."""

import json
import tempfile
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

from airflow_chaos.history import Try
from airflow_chaos.stack.base import Breakable
from airflow_chaos.stack.postgres import USER
from airflow_chaos.stack.proxy import Link
from airflow_chaos.stack.routing import Endpoint, task_environment
from airflow_chaos.warehouse.tap import Tap

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial
    from airflow_chaos.services import RecordingService, S3Service


class Wiring:
    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self._links: dict[str, Link] = {}
        self.services: dict[str, RecordingService] = {}

    @cached_property
    def tap(self) -> Tap:
        trial = self._trial
        return Tap(
            trial.own_lane.warehouse.socket, USER, trial.faults, trial.executions.identify, trial.recorder.notify
        )

    @property
    def warehouse_is_busy(self) -> bool:
        return self._trial.stack.own is not None and self.tap.busy

    async def open(self, undo: AsyncExitStack) -> None:
        trial = self._trial
        if trial.stack.own is None:  # its tasks have routes of their own
            return
        ports = {"warehouse": await self.tap.start()}
        undo.push_async_callback(self.tap.close)
        for name, settings in trial.project.services.items():
            from airflow_chaos.services import Lane, make_service

            lane = Lane(
                trial.faults, trial.executions.identify, trial.executions.in_callback, trial.aliases, trial.spoil
            )
            service = make_service(name, settings, lane, trial.own.s3)
            self.services[name], ports[name] = service, await service.start()
            undo.push_async_callback(service.close)
        resettable = {fault.target for fault in trial.scenario.faults if fault.kind == "reset"}
        for name, port in ports.items():
            self._links[name] = await trial.own.proxy.link(port, name in resettable)
            undo.push_async_callback(self._links[name].close)

    def link(self, target: str) -> Breakable:
        """The lane's own, or one that every lane shares."""
        return self._links.get(target) or self._trial.stack.links[target]

    @property
    def stores(self) -> "list[S3Service]":
        return [cast("S3Service", service) for service in self.services.values() if service.settings.kind == "s3"]

    async def output_roots(self) -> dict[str, Path]:
        """The folders of `outputs`, and a copy of each bucket as it is now."""
        trial = self._trial
        # A run that is not serial has written nothing outside its lane, and what it would see there is another's.
        roots = {
            name: root for name, root in trial.output_roots.items() if trial.serial or not Path(name).is_absolute()
        }
        for store in self.stores:
            roots |= await store.download(Path(tempfile.mkdtemp(prefix="objects-", dir=trial.own_lane.scratch)))
        return roots

    def connected(self, target: str) -> set[Try]:
        if target == "warehouse" and self._trial.stack.own:
            return self.tap.connected()
        return self.services[target].connected() if target in self.services else set()

    def environment(self, token: str) -> dict[str, str]:
        """The token is the try's password everywhere, which is how each relay knows who is calling."""
        trial = self._trial
        ports = {name: link.port for name, link in self._links.items()}
        endpoints = {
            name: Endpoint(service.connection(ports[name], token), service.environment(ports[name], token))
            for name, service in self.services.items()
        }
        stack = trial.own
        private = [stack.folder.path if trial.serial else trial.own_lane.folder, stack.layout.task_logs]
        private.append(stack.programs.python.parent.parent)
        watched = {"outputs": list(map(str, trial.output_roots.values())), "private": list(map(str, private))}
        return {
            **task_environment(
                trial.project,
                ports=ports,
                password=token,
                work=trial.work,
                home=stack.layout.home,
                stack_ports=stack.ports,
                services=endpoints,
            ),
            "TMPDIR": str(trial.own_lane.scratch / "tmp"),
            "HOME": str(trial.own_lane.scratch / "home"),
            "PWD": str(trial.work),
            "AIRFLOW_CHAOS_TOKEN": token,
            "AIRFLOW_CHAOS_FILES": json.dumps(watched),
        }

"""The relays between one scenario's tasks and their targets: task, then proxy, then tap or service."""

import json
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from airflow_chaos.history import Try
from airflow_chaos.stack.postgres import USER
from airflow_chaos.stack.proxy import Link
from airflow_chaos.stack.routing import Endpoint, task_environment
from airflow_chaos.warehouse.tap import Tap

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial
    from airflow_chaos.services import RecordingService


class Wiring:
    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        socket = trial.lane.warehouse.socket
        self.tap = Tap(socket, USER, trial.faults, trial.executions.identify, trial.recorder.notify)
        self.links: dict[str, Link] = {}
        self.services: dict[str, RecordingService] = {}

    async def open(self, undo: AsyncExitStack) -> None:
        trial = self._trial
        ports = {"warehouse": await self.tap.start()}
        undo.push_async_callback(self.tap.close)
        for name, settings in trial.project.services.items():
            from airflow_chaos.services import make_service

            executions, s3 = trial.executions, await trial.stack.s3() if settings.kind == "s3" else None
            service = make_service(
                name, settings, trial.faults, executions.identify, executions.in_callback, trial.aliases, s3
            )
            self.services[name], ports[name] = service, await service.start()
            undo.push_async_callback(service.close)
        resettable = {fault.target for fault in trial.scenario.faults if fault.kind == "reset"}
        for name, port in ports.items():
            self.links[name] = await trial.stack.proxy.link(port, name in resettable)
            undo.push_async_callback(self.links[name].close)

    def connected(self, target: str) -> set[Try]:
        if target == "warehouse":
            return self.tap.connected()
        return self.services[target].connected() if target in self.services else set()

    def environment(self, token: str) -> dict[str, str]:
        """The token is the try's password everywhere, which is how each relay knows who is calling."""
        trial = self._trial
        ports = {name: link.port for name, link in self.links.items()}
        endpoints = {
            name: Endpoint(service.connection(ports[name], token), service.environment(ports[name], token))
            for name, service in self.services.items()
        }
        stack = trial.stack
        private = [stack.folder.path if trial.serial else trial.lane.folder, stack.layout.task_logs]
        private.append(stack.programs.python.parent.parent)
        watched = {"outputs": list(map(str, trial.output_roots.values())), "private": list(map(str, private))}
        return {
            **task_environment(
                trial.project, ports=ports, password=token, work=trial.work, stack_ports=stack.ports, services=endpoints
            ),
            "TMPDIR": str(trial.lane.scratch / "tmp"),
            "HOME": str(trial.lane.scratch / "home"),
            "PWD": str(trial.work),
            "AIRFLOW_CHAOS_TOKEN": token,
            "AIRFLOW_CHAOS_FILES": json.dumps(watched),
        }

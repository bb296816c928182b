"""One run's Compose project, and its containers."""

import asyncio
import contextlib
import fcntl
import itertools
import json
import os
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import psutil

from airflow_chaos.errors import StackError
from airflow_chaos.stack.compose.definition import Definition, Service, escaped
from airflow_chaos.stack.compose.engine import compose, engine, engine_errors, failed
from airflow_chaos.stack.compose.leftovers import FOLDER_LABEL, USER_LABEL, lock_of
from airflow_chaos.stack.processes import Process
from airflow_chaos.stack.run_folder import RunFolder

T = TypeVar("T")


class Container(Process):
    """One life of a container. It is watched through its first process, and signalled through the engine."""

    def __init__(self, name: str, container: str) -> None:
        with engine_errors(f"describe {container}"):
            described = engine().api.inspect_container(container)
        super().__init__(name, described["State"]["Pid"])
        self.id: str = described["Id"]
        self._paused = False

    @property
    def main_pid(self) -> int:
        """Airflow's own process, below the image's init."""
        for member in self._family():
            with contextlib.suppress(psutil.Error, IndexError):  # one that is ending has no command line
                if Path(member.cmdline()[0]).name.startswith(("python", "airflow")):
                    return member.pid
        return self.pid

    @property
    def stopped(self) -> bool:
        return Process(self.name, self.main_pid).stopped

    def signal(self, number: int) -> None:
        if not self.alive:  # the container may have been started again since
            return
        try:
            with engine_errors(f"signal {self.name}"):
                self._signal(number)
        except StackError:
            if self.alive:
                raise

    def _signal(self, number: int) -> None:
        api = engine().api
        if number == signal.SIGSTOP:
            if not self._paused:
                api.pause(self.id)
            self._paused = True
            return
        if self._paused:
            api.unpause(self.id)
            self._paused = False
        if number != signal.SIGCONT:
            api.kill(self.id, int(number))
        elif self.stopped:  # a standby, which has stopped itself
            Process(self.name, self.main_pid).signal(number)

    def signal_family(self, number: int) -> None:
        self.signal(number)

    def kill_family(self) -> None:
        self.signal(signal.SIGKILL)

    def kill_leftovers(self) -> None:
        """Nothing in a container outlives its first process."""

    def log_tail(self) -> str:
        with contextlib.suppress(StackError), engine_errors("give a log"):
            return " The end of its log:\n" + str(engine().api.logs(self.id, tail=15).decode(errors="replace")).rstrip()
        return ""


class Containers:
    """Each service has a Compose file of its own, so that several can start at once."""

    def __init__(self, folder: RunFolder, definition: Definition) -> None:
        self._folder, self.definition = folder, definition
        self._started: dict[str, tuple[Service, Container]] = {}
        self._numbers = itertools.count()
        folder.compose.mkdir(mode=0o700, exist_ok=True)
        self._lock = lock_of(folder).open("w")
        fcntl.flock(self._lock, fcntl.LOCK_SH)

    def name_of(self, service: str) -> str:
        return f"{self._folder.path.name}-{service}"

    def find(self, key: str) -> Container | None:
        """One that an earlier command left running."""
        if process := self._folder.find(key):
            with engine_errors("list containers"):
                listed = engine().api.containers(filters={"label": f"{FOLDER_LABEL}={self._folder.path}"})
            for entry in listed:
                if (container := Container(process.name, entry["Id"])).pid == process.pid:
                    self._started[entry["Labels"]["com.docker.compose.service"]] = {}, container
                    return container
        return None

    async def start(self, service: str, name: str, described: Service) -> Container:
        """Starts the same container again, unless it is now described differently."""
        try:
            return await uninterrupted(lambda: self._start(service, name, described))
        except asyncio.CancelledError:
            if service in self._started:  # nobody else knows that it runs
                self._started[service][1].kill_family()
            raise

    def _start(self, service: str, name: str, described: Service) -> Container:
        before, container = self._started.get(service, (None, None))
        with engine_errors(f"start {service} again"):
            if container:  # the engine learns of an exit a little after the kernel
                engine().api.wait(container.id)
            if container and before == described:
                engine().api.start(container.id)
        if before != described:
            self._up(service, {service: described | {"container_name": self.name_of(service)}}, wait=False)
        container = Container(name, self.name_of(service))
        self._started[service] = described, container
        return container

    async def start_added(self) -> None:
        if self.definition.added:
            await uninterrupted(lambda: self._up("the override file's services", self.definition.added, wait=True))

    def _up(self, what: str, services: dict[str, Service], wait: bool) -> None:
        try:
            self._compose(services, wait=wait).start()
        except subprocess.CalledProcessError as error:
            raise failed(f"Compose could not start {what}", error.stderr.decode(errors="replace")) from None

    def run(self, described: Service) -> subprocess.CompletedProcess[str]:
        """Runs a container to its end, with no network."""
        service = f"once-{next(self._numbers)}"
        driver = self._compose({service: described | {"network_mode": "none"}})
        command = [*driver.docker_compose_command(), "--progress=quiet", "run", "--rm", "-T", service]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        if "Error response from daemon" in done.stderr:
            raise failed(f"Compose could not run {described['image']}", done.stderr)
        return done

    def _compose(self, services: dict[str, Service], **options: Any) -> Any:
        labels = {FOLDER_LABEL: escaped(str(self._folder.path)), USER_LABEL: str(os.geteuid())}

        def labelled(things: dict[str, Any]) -> dict[str, Any]:
            return {
                name: it if it.get("external") else it | {"labels": it.get("labels", {}) | labels}
                for name, it in things.items()
            }

        project = self.definition.resources | {
            "services": labelled(services),
            "networks": labelled({"default": {"internal": not self.definition.route_out}}),
            "volumes": labelled(self.definition.resources["volumes"]),
        }
        file = self._folder.compose / f"{next(iter(services))}.json"
        file.write_text(json.dumps(project, ensure_ascii=False), encoding="utf-8")
        return compose(self._folder.path.name, self._folder.compose, file, **options)

    def close(self) -> None:
        self._lock.close()


async def uninterrupted(work: Callable[[], T]) -> T:
    """Even if cancelled, it waits for the work, or a container could appear after the stack has been removed."""
    thread = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        await asyncio.gather(thread, return_exceptions=True)
        raise

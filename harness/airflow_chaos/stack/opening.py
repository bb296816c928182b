"""Gives a command a stack of the harness's own, warm or new, and afterwards keeps or removes it."""

import hashlib
import secrets
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from airflow_chaos import agent
from airflow_chaos.errors import InputError
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.mirror import listing
from airflow_chaos.stack.own import OwnStack
from airflow_chaos.stack.ports import Port
from airflow_chaos.stack.project_copy import ProjectFiles
from airflow_chaos.stack.run_folder import RunFolder
from airflow_chaos.stack.runtime import Programs
from airflow_chaos.stack.settings import Addresses
from airflow_chaos.stack.warm import StackState, WarmSlot


@asynccontextmanager
async def open_own_stack(
    project: Project, programs: Programs, slots: int, out: Path | None = None, keep: bool = False
) -> AsyncIterator[OwnStack]:
    """Uses the project's warm stack if there is one and it is free. With `keep`, it becomes one."""
    files = ProjectFiles(project, out)
    identity = _identity(project, programs, files)
    with WarmSlot(project, programs.airflow_version) as slot, ExitStack() as ports:
        keep = slot.claim(create=keep)
        warm = await slot.adopt(identity) if keep else None
        folder, state = warm or (RunFolder.create(), _new_state(identity, slots, ports))
        folder.guard()
        reusable = False
        try:
            stack = OwnStack(project, programs, files, folder, state)
            try:
                await stack.start()
                yield stack
                reusable = stack.is_reusable()
            except InputError:  # a slip in a scenario is no reason to lose a warm stack
                reusable = stack.was_warm and await stack.has_started() and stack.is_reusable()
                raise
            finally:
                await stack.close()
        finally:
            if keep and reusable:
                slot.keep(folder, stack.state)
            else:
                await folder.remove()


def _new_state(identity: str, slots: int, ports: ExitStack) -> StackState:
    reserved = [Port() for _ in range(4)]
    for port in reserved:
        ports.callback(port.release)
    api, metadata, broker, toxiproxy = (port.number for port in reserved)
    addresses = Addresses(api, metadata, api, metadata, broker, broker)
    return StackState(
        identity=identity, password=secrets.token_hex(16), addresses=addresses, toxiproxy=toxiproxy, slots=slots
    )


def _identity(project: Project, programs: Programs, files: ProjectFiles) -> str:
    """What a running stack cannot be told about afterwards."""
    started_with = project.model_dump_json(exclude={"tables", "variables", "outputs", "xcom_limit", "stuck_after"})
    plugins = files.fingerprint(files.place_of(project.plugins)) if project.plugins else ""
    code = (files.fingerprint(Path("config")), plugins, sorted(listing(Path(agent.__file__).parent).items()))
    return hashlib.sha256(repr((started_with, programs, code)).encode()).hexdigest()

"""The frame around a command that runs scenarios: set-up, interruption, and results on every exit."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, TypeVar

import uvloop

from airflow_chaos.errors import InputError, Interrupted
from airflow_chaos.report.terminal import Terminal
from airflow_chaos.results import Results
from airflow_chaos.runner.options import Options
from airflow_chaos.runner.out_folder import OutFolder
from airflow_chaos.runner.out_path import choose_out_folder
from airflow_chaos.runner.session import Session
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.base import Prepared, prepare

T = TypeVar("T")


def run_command(
    name: str, project: Project, options: Options, terminal: Terminal, work: Callable[[Session], Awaitable[None]] | None
) -> Results:
    """With no `work`, as for an empty shard, it writes empty results."""
    if name != "run":
        project.require_own_stack()
    if options.airflow and project.deployment == "attach":
        raise InputError("An attached Airflow has the version that it has. Leave out --airflow.")
    programs = prepare(project, terminal.say)
    out = open_out_folder(name, project, programs, options, terminal)

    async def session() -> None:
        if work:
            async with Session.open(project, programs, options, out, terminal) as opened:
                await work(opened)

    try:
        run_interruptibly(session())
    except BaseException as error:
        if out.has_results or isinstance(error, Interrupted):
            terminal.summary(out.finish(interrupted=True), out.path)
        with contextlib.suppress(OSError):
            out.path.rmdir()  # only if it is empty
        raise
    results = out.finish(interrupted=False)
    terminal.summary(results, out.path)
    return results


def open_out_folder(name: str, project: Project, programs: Prepared, options: Options, terminal: Terminal) -> OutFolder:
    for notice in programs.notices:
        terminal.notice(notice)
    results = Results(
        airflow_version=programs.airflow_version,
        proxy="toxiproxy" if programs.toxiproxy else "built-in",
        harness_version=version("airflow-chaos"),
        postgres_version=programs.postgres_version,
        command=name,
        started_at=datetime.now(UTC),
        real_time=options.real_time or project.deployment == "attach",
        shard="{}/{}".format(*options.shard) if options.shard else None,
        notices=programs.notices,
    )
    return OutFolder(choose_out_folder(project.root, options.out), project, results)


def run_interruptibly(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C and SIGTERM cancel the work, so that every undo runs. Further signals do not cut that short."""
    received: list[int] = []

    async def main() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()

        def interrupt(number: int, _: object) -> None:
            if task and not received:
                loop.call_soon_threadsafe(task.cancel)
            received.append(number)

        for number in before:
            signal.signal(number, interrupt)
        return await work

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return uvloop.run(main())
    except asyncio.CancelledError:
        raise Interrupted(received[0]) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if received else handler)

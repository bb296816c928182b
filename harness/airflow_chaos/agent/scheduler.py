"""Hooks in the scheduler. They change when it looks, never what it decides."""

from __future__ import annotations

import contextlib
import select
import socket
import time
from collections.abc import Callable
from typing import Any

from . import channel, execution
from .patching import wrap

_ZOMBIE_INTERVAL = 10  # seconds; Airflow's default


class _WakeableTime:
    """The `time` module, with a sleep that the harness ends as soon as there is work."""

    def __init__(self) -> None:
        self._line: socket.socket | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)

    def sleep(self, seconds: float) -> None:
        try:
            if self._line is None:
                self._line = channel.connect()
                self._line.sendall(b'{"op": "wake_me"}\n')
            if select.select([self._line], [], [], seconds)[0] and not self._line.recv(4096):
                raise ConnectionResetError
        except OSError:  # a warm stack, between two commands
            self._line = None
            time.sleep(min(seconds, 0.25))


def patch_runner(module: Any) -> None:
    module.time = _WakeableTime()
    if hasattr(module.SchedulerJobRunner, "_find_zombies"):
        _report_zombies_as_seldom_as_in_production(module.SchedulerJobRunner)


def _report_zombies_as_seldom_as_in_production(runner: Any) -> None:
    """Airflow 2 fails a dead try each time that it finds it, and here it looks again before the first failure lands.

    The second would call the callbacks again, and then fail the retry.
    """
    spared_until: dict[int, float] = {}  # by job

    def find(original: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
        now = time.monotonic()
        due = [row for row in original(*args, **kwargs) if now > spared_until.get(row[0].job_id, 0)]
        spared_until.update((row[0].job_id, now + _ZOMBIE_INTERVAL) for row in due)
        return due

    wrap(runner, "_find_zombies", find)


def patch_retry_dependency(module: Any) -> None:
    """Before 3.4, Airflow stores no retry deadline, so the one that it computes here is reported."""
    reported: set[tuple[Any, ...]] = set()

    def report(original: Callable[..., Any], dependency: Any, ti: Any, *args: Any, **kwargs: Any) -> Any:
        if ti.state == "up_for_retry" and not hasattr(ti, "retry_at"):
            identity = execution.identity(ti)
            key = (*identity.values(), ti.start_date)  # a triggered run's id may come again in the next scenario
            if key not in reported:
                policy_wait = getattr(ti, "retry_delay_override", None)
                wait = (ti.next_retry_datetime() - ti.end_date).total_seconds()
                with contextlib.suppress(OSError):
                    since = ti.end_date.timestamp()
                    channel.ask("retry_planned", wait=wait, since=since, policy_wait=policy_wait, **identity)
                    reported.add(key)
        return original(dependency, ti, *args, **kwargs)

    wrap(module.NotInRetryPeriodDep, "_get_dep_statuses", report)

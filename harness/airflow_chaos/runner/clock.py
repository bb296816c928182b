"""Scenario time."""

import time
from collections.abc import Callable


class Clock:
    """It runs in real time while `running`, stands still otherwise, and can be moved forward."""

    def __init__(self, wall: Callable[[], float] = time.monotonic) -> None:
        self._wall = wall
        self._elapsed = 0.0
        self._since: float | None = None

    def now(self) -> float:
        return self._elapsed + (0 if self._since is None else self._wall() - self._since)

    @property
    def running(self) -> bool:
        return self._since is not None

    @running.setter
    def running(self, running: bool) -> None:
        self._elapsed = self.now()
        self._since = self._wall() if running else None

    def advance_to(self, moment: float) -> None:
        if moment > self.now():
            self._elapsed = moment
            self._since = None if self._since is None else self._wall()

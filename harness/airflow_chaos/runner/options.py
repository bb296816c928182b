"""The options that every command which runs scenarios shares."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
PLATFORM_SUITE = Path(__file__).parents[1] / "platform_suite"  # the project behind `--platform`


def default_jobs() -> int:
    """A scenario spends most of its time waiting for Airflow, so several fit on a core."""
    return min(4 * (os.cpu_count() or 1), 16)


@dataclass(frozen=True)
class Options:
    config: Path | None = None
    out: Path | None = None
    airflow: str | None = None
    jobs: int = field(default_factory=default_jobs)
    real_time: bool = False
    keyword: str | None = None
    shard: tuple[int, int] | None = None

    @property
    def slots(self) -> int:
        return max(16, 2 * self.jobs)

    def matching(self, items: Sequence[T], text_of: Callable[[T], str]) -> list[T]:
        return [item for item in items if (self.keyword or "").lower() in text_of(item).lower()]

    def share_of(self, items: Sequence[T]) -> list[T]:
        index, count = self.shard or (1, 1)
        return list(items[index - 1 :: count])

    def replay(self, scenario: Path) -> str:
        which = (
            ["--platform", "-k", scenario.stem] if scenario.is_relative_to(PLATFORM_SUITE) else [_as_typed(scenario)]
        )
        words = ["airflow-chaos", "run", *which]
        if self.config:
            words += ["--config", _as_typed(self.config)]
        if self.airflow:
            words += ["--airflow", self.airflow]
        return shlex.join(words + ["--real-time"] * self.real_time)


def _as_typed(path: Path) -> str:
    path = path.absolute()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

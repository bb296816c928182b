"""What Airflow says a DAG is, once it has parsed it. Every duration is in seconds."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from airflow_chaos.frozen import Frozen

Origin = Literal["task", "default_args", "default"]


class TaskSpec(Frozen):
    operator: str = ""
    upstream: tuple[str, ...] = ()
    trigger_rule: str = "all_success"
    retries: int = 0
    retries_from: Origin = "default"
    retry_delay: float = 300
    retry_delay_from: Origin = "default"
    backoff: float = 0  # the multiplier; 0 or 1 for a fixed wait
    max_retry_delay: float | None = None
    has_retry_policy: bool = False
    execution_timeout: float | None = None
    callbacks: dict[str, int] = {}  # "retry", "failure" or "success": how many the task declares
    mapped: bool = False  # by itself, or through a mapped task group
    depends_on_past: bool = False
    is_setup: bool = False
    is_teardown: bool = False
    pool: str = "default_pool"


class Interval(Frozen):
    """What a scheduled run of this logical date would be given."""

    logical_date: datetime
    start: datetime
    end: datetime


class DagSpec(Frozen):
    id: str
    file: str = ""  # relative to the DAG folder
    tasks: dict[str, TaskSpec]  # upstream first
    period: float | None = None  # the shortest gap between scheduled runs
    start_date: datetime | None = None
    end_date: datetime | None = None
    dagrun_timeout: float | None = None
    max_active_runs: int = 16
    max_task_retry_delay: float = 86400
    fail_fast: bool | None = False  # one task's failure stops the others; None if that is not known
    has_failure_callback: bool = False
    triggers: tuple[str, ...] = ()  # ids of the DAGs that it triggers
    serial_reason: str | None = None  # why its runs would disturb each other

    def cleared_with(self, tasks: Iterable[str]) -> tuple[str, ...]:
        """Airflow also clears what follows these tasks, and setups and teardowns."""
        reached = set(tasks)
        for name, task in self.tasks.items():
            if not reached.isdisjoint(task.upstream):
                reached.add(name)
        return tuple(name for name, task in self.tasks.items() if name in reached or task.is_setup or task.is_teardown)

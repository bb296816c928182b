"""A full disk makes tasks fail as if by their own fault, and a task that floods its log would fill it."""

import shutil
import time
from typing import TYPE_CHECKING

from airflow_chaos.errors import ChaosError, StackError

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

LEAST_FREE = 64 * 1024**2
LONGEST_LOG = 100 * 1024**2
_WEIGH_LOGS_EVERY = 2  # seconds


class DiskWatch:
    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self._weighed_at = time.monotonic()

    def trouble(self) -> ChaosError | None:
        stack = self._trial.stack.own
        if stack is None:
            return None
        if shutil.disk_usage(stack.folder.path).free < LEAST_FREE:
            return StackError(
                f"The disk that holds {stack.folder.path.parent} is full. Free some space, and run again."
            )
        if time.monotonic() - self._weighed_at < _WEIGH_LOGS_EVERY:
            return None
        self._weighed_at = time.monotonic()
        for execution in self._trial.executions.live:
            of, run = execution.of, self._trial.tracker.labelled(execution.of.run)
            logs = (stack.task_logs(run.dag, run.run_id) / f"task_id={of.task}").rglob("*.log") if run else ()
            if any(log.stat().st_size > LONGEST_LOG for log in logs):
                return ChaosError(
                    f"`{of.label}` has written more than {LONGEST_LOG // 1024**2} MB to its log, and was stopped. "
                    "Look for a loop that prints, in the end of that log."
                )
        return None

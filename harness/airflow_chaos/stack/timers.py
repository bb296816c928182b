"""Airflow takes up to ten minutes to notice a dead part. For faults on its parts, all those timers shrink alike."""

import math
from collections.abc import Mapping

SPEED_UP = 10

_EVERY_VERSION = {
    "scheduler.orphaned_tasks_check_interval": 300,
    "scheduler.scheduler_health_check_threshold": 30,
    "scheduler.scheduler_heartbeat_sec": 5,
    "scheduler.job_heartbeat_sec": 5,
    "scheduler.task_queued_timeout": 600,
    "scheduler.task_queued_timeout_check_interval": 120,
    "triggerer.job_heartbeat_sec": 5,
    "triggerer.triggerer_health_check_threshold": 30,
    "core.killed_task_cleanup_time": 60,
    "core.task_success_overtime": 20,
}
_AIRFLOW_2 = {"scheduler.scheduler_zombie_task_threshold": 300, "scheduler.zombie_detection_interval": 10}
_AIRFLOW_3 = {
    "scheduler.task_instance_heartbeat_timeout": 300,
    "scheduler.task_instance_heartbeat_timeout_detection_interval": 10,
    "workers.min_heartbeat_interval": 5,
    "workers.execution_api_retry_wait_min": 1,
    "workers.execution_api_retry_wait_max": 90,
    "workers.socket_cleanup_timeout": 60,
}
# Airflow reads these as whole numbers.
_WHOLE = ("_threshold", "heartbeat_timeout", "min_heartbeat_interval", "cleanup_time")
HEARTBEAT = "workers.min_heartbeat_interval"


def production(version: tuple[int, ...], config: Mapping[str, str]) -> dict[str, float]:
    """Airflow's defaults, or the user's own values."""
    defaults = _EVERY_VERSION | (_AIRFLOW_3 if version >= (3,) else _AIRFLOW_2)
    return {key: float(config.get(key, seconds)) for key, seconds in defaults.items()}


def shortened(timers: Mapping[str, float], factor: int) -> dict[str, str]:
    return {
        key: f"{math.ceil(seconds / factor) if key.endswith(_WHOLE) else seconds / factor:g}"
        for key, seconds in timers.items()
    }


def slowest_detection(timers: Mapping[str, float]) -> float:
    queued = timers["scheduler.task_queued_timeout"] + timers["scheduler.task_queued_timeout_check_interval"]
    return max(queued, *timers.values())

"""The names that a scenario may use. A user's own faults and checks add to SERVICE_KINDS, TARGETS and CODES."""

from typing import Literal

Point = Literal[
    "start",
    "connect",
    "before_commit",
    "after_commit",
    "mid_copy",
    "mid_write",
    "before_request",
    "after_request",
    "end",
]
REQUEST_POINTS = ("before_request", "after_request")
POINTS_WITH_STATEMENT = ("before_commit", "after_commit", "mid_copy", "mid_write", *REQUEST_POINTS)

NETWORK_KINDS = ("drop", "reset", "hang", "latency", "throttle", "truncate")
PROCESS_KINDS = ("restart", "kill", "pause")
SERVICE_KINDS = {*NETWORK_KINDS, "error"}  # these also take the name of a service
LASTING_KINDS = ("hang", "latency", "throttle", "pause")  # these never finish taking effect, so they need `for`
SETTINGS = {"delay": "latency", "rate": "throttle", "bytes": "truncate", "status": "error"}  # setting: its kind

NETWORK_TARGETS = ("warehouse", "metadata-db", "execution-api", "broker")
PROCESS_TARGETS = (
    "warehouse",
    "metadata-db",
    "broker",
    "scheduler",
    "api-server",
    "dag-processor",
    "triggerer",
    "worker",
    "task",
)
BUILT_IN_TARGETS = frozenset((*NETWORK_TARGETS, *PROCESS_TARGETS, "run"))
TARGETS: dict[str, tuple[str, ...]] = {  # by kind, services aside
    **dict.fromkeys(NETWORK_KINDS, NETWORK_TARGETS),
    "error": (),
    **dict.fromkeys(PROCESS_KINDS, PROCESS_TARGETS),
    "clear": ("run",),
    "overlap": ("run",),
}

EXPLORED = "explored"  # the tag of a scenario that `explore` made

STATES = (
    "none",
    "scheduled",
    "queued",
    "running",
    "success",
    "failed",
    "skipped",
    "upstream_failed",
    "up_for_retry",
    "up_for_reschedule",
    "deferred",
    "awaiting_input",
    "restarting",
    "removed",
)

CODES = [
    "duplicate-rows",
    "missing-rows",
    "changed-rows",
    "poisoned-retry",
    "unexpected-state",
    "try-count",
    "retry-wait",
    "stuck",
    "callback-count",
    "repeated-side-effect",
    "missing-side-effect",
    "partial-file",
    "changed-files",
    "oversized-xcom",
    "expectation",
]

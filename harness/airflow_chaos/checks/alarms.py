"""Writes that may only tell how a try went. A clean run lacks them, and rightly."""

from typing import Literal

from airflow_chaos.checks.digest import Digest
from airflow_chaos.history import CallbackRan, CodeStarted, Committed, FileWritten, Requested, Try

# Written on a failure, by a success callback, or by a try that went on to raise.
Occasion = Literal["alarm", "success", "raising"]


def occasions(digest: Digest) -> dict[int, Occasion]:
    """By the ids of the commits, file writes and requests that have one."""
    found: dict[int, Occasion] = {}
    in_callback: dict[Try, Occasion] = {}
    for event in digest:
        if type(event) is CallbackRan:
            in_callback[event.of] = "success" if event.kind == "success" else "alarm"
        elif type(event) is CodeStarted:
            in_callback.pop(event.of, None)
        elif type(event) is Committed or type(event) is FileWritten or type(event) is Requested:
            attempt = digest.attempt(event.of)
            if is_alarm(digest, event.of):
                found[id(event)] = "alarm"
            elif event.of in in_callback:
                found[id(event)] = in_callback[event.of]
            elif attempt and attempt.ended and attempt.ended.outcome == "raised":
                found[id(event)] = "raising"
    return found


def is_alarm(digest: Digest, of: Try) -> bool:
    """Whether the task runs only after a failure, and the clean run had no use for it."""
    spec, clean = digest.instance(of).spec, digest.start.clean
    if spec is None or spec.trigger_rule not in ("one_failed", "all_failed"):
        return False
    return clean is None or clean.tasks.get(digest.clean_label(of)) not in ("success", "failed")

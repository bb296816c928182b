"""What every check shares: its interface, and how a finding points at a try."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from airflow_chaos.history import History, Try
from airflow_chaos.results import Finding
from airflow_chaos.wording import task_of

Check = Callable[[History], Iterable[Finding]]


def about(of: Try | None, code: str, message: str, **details: Any) -> Finding:
    task, number = (of.label, of.number or None) if of else (None, None)
    return Finding(code=code, task=task, try_number=number, message=message, **details)


def once_per_task(findings: Iterable[Finding]) -> Iterator[Finding]:
    """The first for each task and subject, since a thousand mapped instances share one defect."""
    seen = set()
    for finding in findings:
        key = task_of(finding.task or ""), finding.subject
        if key not in seen:
            seen.add(key)
            yield finding

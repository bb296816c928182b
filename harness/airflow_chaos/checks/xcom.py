"""`oversized-xcom`: XCom stays under the limit, if the user set one."""

from collections.abc import Iterator

from airflow_chaos.checks import repairs
from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.finding import about
from airflow_chaos.history import History, XComPushed
from airflow_chaos.results import Finding


def check_xcom(history: History) -> Iterator[Finding]:
    limit = history.start.xcom_limit
    if limit is not None:
        for push in pushes_over(Digest.of(history), limit):
            message = f"{describe_push(push)}, and the limit is {limit:,}."
            yield about(push.of, "oversized-xcom", message, subject=push.key, repair=repairs.XCOM)


def pushes_over(digest: Digest, limit: int) -> list[XComPushed]:
    """The largest for each task and key."""
    large = sorted((push for push in digest.each(XComPushed) if push.bytes > limit), key=lambda push: push.bytes)
    return list({(push.of.task, push.key): push for push in large}.values())


def describe_push(push: XComPushed) -> str:
    return f"`{push.of.label}` pushed {push.bytes:,} bytes to XCom under `{push.key}`"

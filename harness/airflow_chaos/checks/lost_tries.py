"""`unexpected-state`: every try whose code ran is in the history that Airflow shows its users."""

from collections.abc import Iterator

from airflow_chaos.checks.finding import once_per_task
from airflow_chaos.checks.transitions import unexpected
from airflow_chaos.history import CodeStarted, History, TriesListed, Try
from airflow_chaos.results import Finding
from airflow_chaos.wording import try_of


def check_listed_tries(history: History) -> Iterator[Finding]:
    return once_per_task(_unlisted(history))


def _unlisted(history: History) -> Iterator[Finding]:
    ran: list[Try] = []
    for event in history:
        if isinstance(event, CodeStarted):
            ran.append(event.of)
        elif isinstance(event, TriesListed):
            listed = ", ".join(map(str, event.numbers)) or "none"
            for of in ran:
                if of.instance == event.of.instance and of.number not in event.numbers:
                    yield unexpected(
                        of, f"The code of {try_of(of)} ran, but Airflow's history of its tries lists only {listed}."
                    )

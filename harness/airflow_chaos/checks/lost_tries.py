"""`unexpected-state`: every try whose code ran is in the history that Airflow shows its users."""

from collections import defaultdict
from collections.abc import Iterator

from airflow_chaos.checks.finding import once_per_task
from airflow_chaos.checks.transitions import unexpected
from airflow_chaos.history import CodeStarted, History, TriesListed, Try
from airflow_chaos.results import Finding
from airflow_chaos.wording import try_of


def check_listed_tries(history: History) -> Iterator[Finding]:
    return once_per_task(_unlisted(history))


def _unlisted(history: History) -> Iterator[Finding]:
    ran: dict[tuple[str, str, int], list[Try]] = defaultdict(list)
    for event in history:
        if type(event) is CodeStarted:
            ran[event.of.instance].append(event.of)
        elif type(event) is TriesListed:
            listed = ", ".join(map(str, event.numbers)) or "none"
            for of in ran[event.of.instance]:
                if of.number not in event.numbers:
                    yield unexpected(
                        of, f"The code of {try_of(of)} ran, but Airflow's history of its tries lists only {listed}."
                    )

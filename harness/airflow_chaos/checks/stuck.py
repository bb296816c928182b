"""`stuck`: the run makes progress once every fault has healed."""

from collections.abc import Iterator

from airflow_chaos.checks import repairs
from airflow_chaos.checks.digest import FINISHED, Digest
from airflow_chaos.checks.finding import about
from airflow_chaos.history import History, Stalled
from airflow_chaos.results import Finding
from airflow_chaos.scenario.durations import format_duration
from airflow_chaos.wording import listing


def check_progress(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    clean = digest.start.clean
    if clean and clean.state not in ("success", "failed"):  # it stalls with no fault too, so it may only be slow
        return
    for position, stall in digest.placed(Stalled):
        states = [(instance, instance.state_at(position)) for instance in digest.instances_at(position)]
        # Tasks that have not begun are only waiting for the one that is stuck.
        unfinished = sorted((pair for pair in states if pair[1] not in FINISHED), key=lambda pair: pair[1] == "none")
        where = listing(
            f"`{instance.of.label}` {'never started' if state == 'none' else f'stayed {state}'}"
            for instance, state in unfinished
        )
        culprit = None
        if unfinished:
            steps = unfinished[0][0].steps_before(position)
            culprit = steps[-1].event.of if steps else unfinished[0][0].of
        message = (
            f"With every fault healed, nothing happened for {format_duration(stall.seconds)}: "
            f"{where or 'every task had finished, but the run did not end'}."
        )
        yield about(culprit, "stuck", message, repair=repairs.STUCK)

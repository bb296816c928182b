"""Clearing tasks, and choosing those that an operator would clear the morning after."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from airflow_chaos.history import MAIN, CleanRun, Cleared
from airflow_chaos.runner.tracker import Run

if TYPE_CHECKING:
    from airflow_chaos.runner.trial import Trial

Instances = Sequence[tuple[str, int]]  # task and map index


async def clear(trial: "Trial", run: Run, tasks: Instances, by: Literal["fault", "harness"]) -> None:
    cleared = trial.dags[run.dag].cleared_with(task for task, _ in tasks)
    trial.recorder.record(Cleared(run=run.label, tasks=cleared, by=by))
    await trial.stack.api.clear(run.dag, run.run_id, tasks)
    await trial.switchboard.journal.catch_up()


def casualties(trial: "Trial", clean: CleanRun) -> list[tuple[Run, Instances]]:
    """What the faults made fail, run by run."""
    runs = [run for run in trial.tracker.runs.values() if run.role != "earlier"]
    found = [(run, tasks) for run in runs if (tasks := _failed_in(trial, run, clean))]
    # A parent that is cleared triggers its child anew.
    return [(run, tasks) for run, tasks in found if run.role != "triggered"] or found


def _failed_in(trial: "Trial", run: Run, clean: CleanRun) -> Instances:
    cut_short = run.state == "failed" and (trial.dags[run.dag].dagrun_timeout or trial.dags[run.dag].fail_fast)
    twin = MAIN if run.role == "overlap" else run.label.partition("#")[0]
    return [
        (task.of.task, task.of.map_index)
        for task in run.tasks_in(("failed", "skipped") if cut_short else ("failed",))
        if clean.tasks.get(task.of.model_copy(update={"run": twin}).label) != task.state
    ]

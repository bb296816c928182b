"""Times airflow-chaos and its peer in one run, and prints ratios. docs/performance.md gives the method."""

import argparse
import asyncio
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from peer import time_peer
from workload import (
    FROM_PYTHON,
    REPO,
    Cost,
    add_other_files,
    add_wide_dag,
    chaos,
    measure,
    write_project,
    write_scenarios,
)

from airflow_chaos.report.files import read_results
from airflow_chaos.scenario.loading import load_project
from airflow_chaos.stack.provision import provision

SUITE = 40


def show(what: str, figure: str, ratios: str = "") -> None:
    print(f"{what:58}{figure:>10}   {ratios}", flush=True)


def median(run: Callable[[], Cost], rounds: int = 3) -> float:
    return statistics.median(run().seconds for _ in range(rounds))


def against_peer(project: Path, scratch: Path) -> None:
    one, suite = write_scenarios(scratch / "one", 1), write_scenarios(scratch / "suite", SUITE)
    programs = provision(load_project(None, project), print)
    start_up, (first, *warm, unedited) = asyncio.run(time_peer(programs, ["edited"] * 4 + ["unedited"]))
    edited = statistics.median(warm)
    show("Peer: unedited DAG", f"{unedited:.1f} s")
    show("Peer: DAG edited to retry after 1 s", f"{edited:.1f} s")
    show("Peer: starting Airflow by hand, and one edited run", f"{start_up + first:.1f} s")

    def ratios(seconds: float, targets: str = "") -> str:
        return f"{unedited / seconds:.0f}x unedited, {edited / seconds:.1f}x edited{targets}"

    cold = median(lambda: chaos(project, "run", one))
    show("From stopped to the first verdict", f"{cold:.1f} s", f"{(start_up + first) / cold:.1f}x (target 2x)")
    chaos(project, "up")
    chaos(project, "run", suite)  # the clean runs, and every lane's first use
    single = median(lambda: chaos(project, "run", one), 5)
    show("One scenario, warm", f"{single:.2f} s", ratios(single, " (targets 120x, 2.5x)"))
    cost = chaos(project, "run", suite)
    show(
        f"Per scenario in a suite of {SUITE}",
        f"{cost.seconds / SUITE:.2f} s",
        ratios(cost.seconds / SUITE, " (targets 400x, 8x)"),
    )
    show("The harness's share of all CPU in that suite", f"{cost.own_cpu / cost.machine_cpu:.1%}", "(target under 10%)")
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "scenarios"]
    write_scenarios(project / "scenarios", SUITE)
    measure(pytest, project)  # the new files count as an edit
    each = measure(pytest, project).seconds / SUITE
    show("The same suite through pytest", f"{each:.2f} s", ratios(each))
    each = measure([sys.executable, "-c", FROM_PYTHON, SUITE], project).seconds / SUITE
    show("The same from Python, one at a time", f"{each:.2f} s", ratios(each))


def other_commands(project: Path, scratch: Path) -> None:
    _time_examples(project, scratch)
    _time_explore(project, scratch)


def _time_examples(project: Path, scratch: Path) -> None:
    """From stopped, on DAGs other than those that the harness was tuned on."""
    examples = [REPO / "scenarios/warehouse", "--config", REPO / "chaos.yaml", "--out"]
    run = chaos(project, "run", *examples, scratch / "run").seconds
    results = read_results(scratch / "run")
    show(f"`run` of the {len(results.scenarios)} warehouse examples", f"{run:.1f} s")
    sides = ["--from", results.airflow_version, "--to", results.airflow_version]
    live = chaos(project, "compare", *sides, *examples, scratch / "live").seconds
    show("`compare` of them, running both sides", f"{live:.1f} s", f"{live / run:.1f}x that `run`")
    sides = ["--from", scratch / "run", "--to", scratch / "run", "--out", scratch / "stored"]
    show("`compare` of their stored results", f"{median(lambda: chaos(project, 'compare', *sides)):.2f} s")
    show("`report` of them", f"{median(lambda: chaos(project, 'report', scratch / 'run')):.2f} s")


def _time_explore(project: Path, scratch: Path) -> None:
    chaos(project, "up")
    chaos(project, "explore", "unedited")  # the clean runs, and every lane's first use
    (scratch / "clean.yaml").write_text("dag: unedited")
    command = median(lambda: chaos(project, "run", scratch / "clean.yaml", "--out", scratch / "clean"))
    (run,) = read_results(scratch / "clean").scenarios
    show("A run with no fault, warm", f"{command:.2f} s", f"of which the DAG run takes {run.wall_s:.2f} s")
    whole = median(lambda: chaos(project, "explore", "unedited", "--out", scratch / "explored"))
    cuts = len(read_results(scratch / "explored").scenarios)
    ratios = (
        f"{whole / cuts / command:.2f} of that command, {whole / cuts / run.wall_s:.2f} of that DAG run (target 0.75)"
    )
    show(f"`explore`, for each of {cuts} cuts", f"{whole / cuts:.2f} s", ratios)


def many_scenarios(project: Path, scratch: Path) -> None:
    def run(count: int) -> Cost:
        return chaos(project, "run", write_scenarios(scratch / str(count), count), "--out", scratch / f"out-{count}")

    chaos(project, "up")
    run(16)
    few, many = run(40), run(400)
    memory = f"memory {few.peak_mb:.0f} MB, then {many.peak_mb:.0f} MB"
    show("400 scenarios", f"{many.seconds:.0f} s", f"{many.seconds / few.seconds:.1f}x 40 (target 12x); {memory}")
    few, many = (chaos(project, "report", scratch / f"out-{count}") for count in (40, 400))
    show("`report` of them", f"{many.seconds:.1f} s", f"{many.seconds / few.seconds:.1f}x 40")


def many_tasks(project: Path, scratch: Path) -> None:
    scenarios = [write_scenarios(scratch / str(tasks), 1, add_wide_dag(project, tasks), tasks) for tasks in (50, 500)]
    chaos(project, "up")
    chaos(project, "run", write_scenarios(scratch / "first", 16))
    few, many = (chaos(project, "run", folder) for folder in scenarios)
    ratio = (
        f"{many.seconds / few.seconds:.1f}x 50 (target 12x); memory {few.peak_mb:.0f} MB, then {many.peak_mb:.0f} MB"
    )
    show("A DAG of 500 tasks, with its two clean runs", f"{many.seconds:.0f} s", ratio)


def many_files(project: Path, scratch: Path) -> None:
    one = write_scenarios(scratch / "one", 1)
    alone = chaos(project, "run", one).seconds
    add_other_files(project, 500)
    among = chaos(project, "run", one).seconds
    show("From stopped, beside 500 other DAG files", f"{among:.1f} s", f"{among / alone:.1f}x with none")


def start_up(project: Path, scratch: Path) -> None:
    (scratch / "bad.yaml").write_text("dag: unedited\nfaults: [{dorp: warehouse}]\n")
    rounds = [  # in turns, so that a busy moment slows all three alike
        (
            measure([sys.executable, "-c", "import typer; from pydantic import BaseModel"], project).seconds,
            chaos(project, "--help").seconds,
            chaos(project, "run", scratch / "bad.yaml", expect=2).seconds,
        )
        for _ in range(21)
    ]
    floor, *ours = map(statistics.median, zip(*rounds, strict=True))
    for what, seconds in zip(("--help", "Rejecting a bad scenario"), ours, strict=True):
        show(what, f"{seconds:.2f} s", f"{seconds / floor:.1f}x importing Typer and pydantic (target 2x)")


PARTS = {
    "start-up": start_up,
    "peer": against_peer,
    "commands": other_commands,
    "scenarios": many_scenarios,
    "tasks": many_tasks,
    "files": many_files,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    for part in parser.parse_args().parts or PARTS:
        with tempfile.TemporaryDirectory() as name:
            project = write_project(Path(name, "project"))
            try:
                PARTS[part](project, Path(name))
            finally:
                chaos(project, "down")

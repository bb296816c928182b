"""Times airflow-chaos and its peer in one run, and prints ratios. docs/performance.md gives the method."""

import argparse
import asyncio
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from peer import time_peer
from workload import WIDE_DAG, Cost, chaos, measure, write_project, write_scenarios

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
    _time_explore(project, scratch)


def _time_explore(project: Path, scratch: Path) -> None:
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


def at_scale(project: Path, scratch: Path) -> None:
    for tasks in (50, 500):
        (project / f"dags/wide_{tasks}.py").write_text(WIDE_DAG.format(tasks=tasks))
    chaos(project, "up")
    chaos(project, "run", write_scenarios(scratch / "first", 16))
    few, many = (chaos(project, "run", write_scenarios(scratch / str(count), count)) for count in (40, 400))
    memory = f"memory {few.peak_mb:.0f} MB, then {many.peak_mb:.0f} MB"
    show("400 scenarios", f"{many.seconds:.0f} s", f"{many.seconds / few.seconds:.1f}x 40 (target 12x); {memory}")
    few, many = (
        chaos(project, "run", write_scenarios(scratch / f"wide_{tasks}", 1, f"wide_{tasks}", tasks))
        for tasks in (50, 500)
    )
    show("A DAG of 500 tasks", f"{many.seconds:.0f} s", f"{many.seconds / few.seconds:.1f}x 50 (target 12x)")


def start_up(project: Path, scratch: Path) -> None:
    (scratch / "bad.yaml").write_text("dag: unedited\nfaults: [{dorp: warehouse}]\n")
    floor = median(lambda: measure([sys.executable, "-c", "import typer; from pydantic import BaseModel"], project), 9)
    for what, arguments, code in (
        ("--help", ["--help"], 0),
        ("Rejecting a bad scenario", ["run", scratch / "bad.yaml"], 2),
    ):
        seconds = median(lambda: chaos(project, *arguments, expect=code), 9)  # noqa: B023
        show(what, f"{seconds:.2f} s", f"{seconds / floor:.1f}x importing Typer and pydantic (target 2x)")


PARTS = {"start-up": start_up, "peer": against_peer, "scale": at_scale}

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

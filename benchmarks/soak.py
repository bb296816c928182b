"""Stresses the harness and prints counts: steady verdicts under load, and clean endings under signals."""

import argparse
import json
import math
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from workload import COMMAND, chaos, write_project, write_scenarios

from airflow_chaos.report.files import read_results

REPO = Path(__file__).parents[1]
OUTLIVES_BY = 10  # seconds


def verdicts(runs: int, scratch: Path) -> bool:
    """The example scenarios, over and over, half of the time with every core kept busy."""
    repeat = math.ceil(runs / 2 / len(list((REPO / "scenarios/warehouse").glob("*.yaml"))))
    seen: dict[str, Counter] = defaultdict(Counter)
    for busy in (0, os.cpu_count()):
        with ExitStack() as load:
            for _ in range(busy):
                spinner = load.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
                load.callback(spinner.kill)
            out = scratch / f"busy-{busy}"
            command = [*COMMAND, "run", "scenarios/warehouse", "--repeat", str(repeat), "--out", out]
            subprocess.run(command, cwd=REPO, stdout=subprocess.DEVNULL)
        for it in read_results(out).scenarios:
            course = {name: (task.state, task.tries) for name, task in it.tasks.items()}
            seen[it.name][it.verdict, json.dumps(course), " ".join(it.reasons)] += 1
    differing = {name: counts for name, counts in seen.items() if len(counts) > 1}
    total = sum(seen.values(), Counter())
    unsound = sum(count for (verdict, *_), count in total.items() if verdict not in ("pass", "caught"))
    print(f"{total.total()} scenario runs: {len(differing)} scenarios varied, {unsound} failed or were inconclusive")
    for name, counts in differing.items():
        print(f"  {name}: {dict(counts)}")
    return total.total() >= runs and not differing and not unsound


def signals(moments: int, scratch: Path, seed: int) -> bool:
    project, chance, problems = write_project(scratch / "project"), random.Random(seed), []
    scenarios = write_scenarios(scratch / "scenarios", 8)
    whole = chaos(project, "run", scenarios).seconds
    for moment in range(moments):
        number, delay = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)[moment % 3], chance.uniform(0.2, whole)
        if problem := _interrupt(project, scenarios, scratch / f"out-{moment}", number, delay):
            problems.append(f"{number.name} after {delay:.2f} s: {problem}")
    chaos(project, "run", scenarios)  # each interrupted run has also shown that the one before left things usable
    print(f"{moments} signals: {len(problems)} problems, and the next run worked", *problems, sep="\n  ")
    return not problems


def _interrupt(project: Path, scenarios: Path, out: Path, number: signal.Signals, delay: float) -> str | None:
    stacks, family = set(Path("/tmp").glob("airflow-chaos-*")), set()
    with out.with_suffix(".log").open("w") as log:
        harness = psutil.Popen([*COMMAND, "run", scenarios, "--out", out], cwd=project, stdout=log, stderr=log)
    due, sent = time.monotonic() + delay, False
    while harness.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family.update(harness.children(recursive=True))
            if not sent and time.monotonic() >= due:
                harness.send_signal(number)
                sent = True
        time.sleep(0.01)
    _, alive = psutil.wait_procs(family, OUTLIVES_BY)
    text = out.with_suffix(".log").read_text()
    if survivors := [process for process in alive if process.is_running() and process.status() != "zombie"]:
        return f"{survivors} lived on"
    if left := set(Path("/tmp").glob("airflow-chaos-*")) - stacks:
        return f"{left} was left"
    if harness.returncode not in (0, 128 + number, -number) or "Traceback" in text:
        return f"exit {harness.returncode}: {text[-500:]}"
    if "PASS" in text and not read_results(out).scenarios:
        return "no finished result was written"
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--signals", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        steady = not options.runs or verdicts(options.runs, Path(folder))
        clean = not options.signals or signals(options.signals, Path(folder), options.seed)
    sys.exit(not (steady and clean))

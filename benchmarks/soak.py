"""Stresses the harness, and prints counts. docs/performance.md gives the method."""

import argparse
import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import psutil
from workload import COMMAND, REPO, chaos, write_project, write_scenarios

from airflow_chaos.report.files import read_results

EXAMPLES = [REPO / "scenarios/warehouse", REPO / "scenarios/idempotency"]
OUTLIVES_BY = 10  # seconds
SAVED_WITHIN = 2  # seconds from a verdict to results.json
TESTS = {  # pytest's arguments
    "mishaps": ["-m", "", "tests/e2e/test_mishaps.py"],
    "installs": ["-m", "", "tests/e2e/test_interrupted_install.py"],
    "properties": ["-m", "hypothesis"],
    "retries": ["-m", "", "tests/e2e/test_retry_model.py"],
    "files": ["-m", "", "tests/unit/test_saved_files.py"],
}


def verdicts(runs: int, scratch: Path) -> bool:
    """The example scenarios, over and over, half of the time with every core kept busy."""
    repeat = math.ceil(runs / 2 / sum(len(list(folder.glob("*.yaml"))) for folder in EXAMPLES))
    seen: dict[str, Counter] = defaultdict(Counter)
    for busy in (0, os.cpu_count()):
        with ExitStack() as load:
            for _ in range(busy):
                spinner = load.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
                load.callback(spinner.kill)
            out = scratch / f"busy-{busy}"
            command = [*COMMAND, "run", *EXAMPLES, "--repeat", str(repeat), "--out", out]
            subprocess.run(command, cwd=REPO, stdout=subprocess.DEVNULL)
        for it in read_results(out).scenarios:
            course = {name: (task.state, task.tries, task.states) for name, task in it.tasks.items()}
            codes = sorted({finding.code for finding in it.findings})
            seen[it.name][it.verdict, json.dumps([codes, course, it.reasons])] += 1
    differing = {name: counts for name, counts in seen.items() if len(counts) > 1}
    total = sum(seen.values(), Counter())
    unsound = sum(count for (verdict, *_), count in total.items() if verdict not in ("pass", "caught"))
    print(f"{total.total()} scenario runs: {len(differing)} scenarios varied, {unsound} failed or were inconclusive")
    for name, counts in seen.items():
        if name in differing or any(verdict not in ("pass", "caught") for verdict, _ in counts):
            print(f"  {name}: {dict(counts)}")
    return total.total() >= runs and not differing and not unsound


def signals(moments: int, scratch: Path, seed: int) -> bool:
    project, chance, problems = write_project(scratch / "project"), random.Random(seed), []
    scenarios = write_scenarios(scratch / "scenarios", 20)
    whole = chaos(project, "run", scenarios).seconds
    for moment in range(moments):
        number, delay = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)[moment % 3], chance.uniform(0.2, whole)
        if problem := _interrupt(project, scenarios, scratch / f"out-{moment}", number, delay):
            problems.append(f"{number.name} after {delay:.2f} s: {problem}")
    chaos(project, "run", scenarios)  # each interrupted run has also shown that the one before left things usable
    print(f"{moments} signals: {len(problems)} problems, and the next run worked", *problems, sep="\n  ")
    return not problems


def _interrupt(project: Path, scenarios: Path, out: Path, number: signal.Signals, delay: float) -> str | None:
    stacks, family, log = set(Path("/tmp").glob("airflow-chaos-*")), set(), out.with_suffix(".log")
    with log.open("w") as output:
        harness = psutil.Popen(
            [*COMMAND, "run", scenarios, "--out", out], cwd=project, stdout=output, stderr=subprocess.STDOUT
        )
    due, sent, passed_earlier = time.monotonic() + delay, False, 0
    while harness.poll() is None:
        if time.monotonic() < due - SAVED_WITHIN:
            passed_earlier = log.read_text().count("PASS")
        with suppress(psutil.NoSuchProcess):
            family.update(harness.children(recursive=True))
            if not sent and time.monotonic() >= due:
                harness.send_signal(number)
                sent = True
        time.sleep(0.02)
    _, alive = psutil.wait_procs(family, OUTLIVES_BY)
    text = log.read_text()
    if survivors := [process for process in alive if process.is_running() and process.status() != "zombie"]:
        return f"{survivors} lived on"
    if left := set(Path("/tmp").glob("airflow-chaos-*")) - stacks:
        return f"{left} was left"
    if harness.returncode not in (0, 128 + number, -number) or "Traceback" in text:
        return f"exit {harness.returncode}: {text[-500:]}"
    stored = [it.verdict for it in read_results(out).scenarios] if (out / "results.json").exists() else []
    finished = passed_earlier if number == signal.SIGKILL else text.count("PASS")
    if len(stored) < finished or set(stored) - {"pass"}:
        return f"{finished} had passed, but the results hold {stored}"
    return None


def tests(part: str, scratch: Path) -> bool:
    junit = scratch / f"{part}.xml"
    command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={junit}", *TESTS[part]]
    done = subprocess.run(command, cwd=REPO, capture_output=True, text=True)
    counts = ElementTree.parse(junit).find("testsuite").attrib
    print("{part}: {tests} tests, {failures} failed, {errors} errors, {skipped} skipped".format(part=part, **counts))
    if done.returncode:
        print(done.stdout)
    return done.returncode == 0


if __name__ == "__main__":
    parts = {
        "verdicts": lambda scratch: verdicts(options.runs, scratch),
        "signals": lambda scratch: signals(options.signals, scratch, options.seed),
        **{part: partial(tests, part) for part in TESTS},
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; default: all")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--signals", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    folder = Path(tempfile.mkdtemp(prefix="soak-"))
    held = [parts[part](folder) for part in options.parts or parts]
    if not all(held):
        sys.exit(f"The results and logs are in {folder}.")
    shutil.rmtree(folder)

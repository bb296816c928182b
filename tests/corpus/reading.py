"""Sets up a project of the corpus, and reads what a command made of it."""

import shutil
from pathlib import Path

from support.command import chaos, codes


def initialized(name, folder):
    project = shutil.copytree(Path(__file__).parent / name, folder / name)
    done = chaos("init", cwd=project)
    assert done.code == 0, done.text
    return project


def twins(names):
    return [f"{name}_{suffix}" for name in names for suffix in ("unsafe", "repaired")]


def of_dag(done, dag):
    scenarios = [scenario for scenario in done.results["scenarios"] if scenario["dag"] == dag]
    assert scenarios, done.text
    return scenarios


def outcome(done, dag):
    scenarios = of_dag(done, dag)
    return {scenario["verdict"] for scenario in scenarios} - {"pass"}, {it for each in scenarios for it in codes(each)}

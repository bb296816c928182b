"""Runs the command line as a user does, and writes small projects for it."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "airflow_chaos"]


@dataclass
class Finished:
    code: int
    text: str  # stdout, then stderr
    out: Path | None

    @property
    def results(self):
        assert (self.out / "results.json").exists(), self.text
        return json.loads((self.out / "results.json").read_text())

    @property
    def scenarios(self):
        return {scenario["name"]: scenario for scenario in self.results["scenarios"]}

    def history(self, name):
        lines = (self.out / self.scenarios[name]["folder"] / "history.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


def chaos(*arguments, cwd, out=None, env=None, timeout=500):
    command = [*COMMAND, *map(str, arguments), *(["--out", str(out)] if out else [])]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=timeout
    )
    return Finished(done.returncode, done.stdout + done.stderr, out)


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return folder


def codes(scenario):
    return sorted({finding["code"] for finding in scenario["findings"]})

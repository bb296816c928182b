"""Starts the command line in the background, and keeps note of every process that it starts."""

import atexit
import contextlib
import json
import subprocess
import time

import psutil
from support.command import COMMAND


def eventually(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited event did not come"
        time.sleep(0.05)
    return value


class Watched:
    def __init__(self, *arguments, cwd, out):
        self.out, self.seen = out, set()
        command = [*COMMAND, *map(str, arguments), "--out", str(out)]
        self._log = out.with_suffix(".log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=cwd, stdout=log, stderr=log)
        atexit.register(self.process.terminate)  # a test that fails must not leave its stack running

    @property
    def text(self):
        return self._log.read_text()

    def look(self):
        if self.process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.seen.update(psutil.Process(self.process.pid).children(recursive=True))

    def results(self):
        self.look()
        path = self.out / "results.json"
        assert path.exists() or self.process.poll() is None, self.text
        return json.loads(path.read_text()) if path.exists() else None

    def wait(self):
        eventually(lambda: self.look() or self.process.poll() is not None)
        return self.process.returncode

    def each(self, question):
        """Its answer for each live process. Any of them may end while it is asked."""
        self.look()
        answers = []
        for process in self.seen:
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    answers.append(question(process))
        return answers

    def survivors(self, condition=lambda process: True):
        return [process for process in self.each(lambda it: condition(it) and it) if process]

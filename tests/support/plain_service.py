"""What systemctl is to a real deployment: plain_service.py start|stop|pause|resume FOLDER NAME."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil


def process_of(folder, name):
    return psutil.Process(int((folder / f"{name}.pid").read_text()))


def runs(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def start(folder, name):
    service = json.loads((folder / f"{name}.json").read_text())
    with (folder / f"{name}.log").open("a") as log:
        process = subprocess.Popen(**service, cwd=folder, stdout=log, stderr=log, start_new_session=True)
    (folder / f"{name}.pid").write_text(str(process.pid))
    return process


def stop(folder, name):
    process = process_of(folder, name)
    process.terminate()
    (folder / f"{name}.stopping").touch()  # a task can wait for this, and so is sure to be running when it comes
    while runs(process):
        time.sleep(0.05)


def pause(folder, name):
    process_of(folder, name).suspend()


def resume(folder, name):
    process_of(folder, name).resume()


if __name__ == "__main__":
    verb, folder, name = sys.argv[1:]
    {"start": start, "stop": stop, "pause": pause, "resume": resume}[verb](Path(folder), name)

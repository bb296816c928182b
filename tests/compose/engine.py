"""What the engine itself says, for checking on the harness."""

import json
import subprocess

from airflow_chaos.stack.compose.leftovers import FOLDER_LABEL


def docker(*arguments, **options):
    done = subprocess.run(["docker", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def containers(*filters):
    """The running ones of every stack, by service."""
    ids = docker("ps", "--quiet", f"--filter=label={FOLDER_LABEL}", *(f"--filter={it}" for it in filters)).split()
    # One that has just been removed makes the command fail, but the others are still printed.
    described = subprocess.run(["docker", "inspect", *ids], capture_output=True).stdout if ids else "[]"
    return {it["Config"]["Labels"]["com.docker.compose.service"]: it for it in json.loads(described)}


def remains():
    """The containers, networks and volumes of every stack."""
    kinds = (("container", "ls", "--all"), ("network", "ls"), ("volume", "ls"))
    return [it for kind in kinds for it in docker(*kind, "--quiet", f"--filter=label={FOLDER_LABEL}").split()]

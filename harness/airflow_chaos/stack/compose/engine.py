"""The Docker engine, and Compose."""

import importlib.util
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from airflow_chaos.errors import StackError

_ENDPOINT = ["docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]


def unsuitable(why: str) -> StackError:
    return StackError(
        f"`deployment: compose` needs a Docker engine on this machine's own Linux kernel, and {why}. The harness "
        "shares folders and sockets with the containers. Run it where the engine runs, or use `deployment: native`."
    )


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    from docker.errors import DockerException

    try:
        yield
    except (DockerException, OSError) as error:
        raise StackError(f"The Docker engine failed to {doing}: {error}\nCheck that `docker info` works.") from None


@cache
def engine() -> Any:
    """A client of the engine that the `docker` command would use."""
    if importlib.util.find_spec("testcontainers") is None:
        raise StackError("`deployment: compose` needs testcontainers. Install airflow-chaos with its `compose` extra.")
    if shutil.which("docker") is None:
        raise StackError("`deployment: compose` needs the `docker` command, which is not on PATH. Install Docker.")
    if sys.platform != "linux":
        raise unsuitable(f"this is {sys.platform}")
    endpoint = output_of(_ENDPOINT, "Docker could not say where its engine is").strip()
    if not endpoint.startswith("unix://"):
        raise unsuitable(f"the engine is at {endpoint}")
    from docker import DockerClient

    with engine_errors(f"answer at {endpoint}"):
        client = DockerClient(endpoint, version="auto", max_pool_size=32)
        check_is_local(client.info())
    return client


def check_is_local(info: dict[str, Any]) -> None:
    if info["KernelVersion"] != os.uname().release or "Docker Desktop" in info["OperatingSystem"]:
        raise unsuitable(f"{info['OperatingSystem']} runs this one elsewhere")
    if any(option.startswith(("name=rootless", "name=userns")) for option in info.get("SecurityOptions") or ()):
        raise unsuitable("with this machine's own user ids, which a rootless or remapping engine changes")


def output_of(command: Sequence[str], failure: str) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        raise failed(failure, done.stderr or done.stdout)
    return done.stdout


def failed(what: str, said: str) -> StackError:
    if "bind source path does not exist: /tmp/airflow-chaos-" in said:
        return unsuitable("this one sees another /tmp, as it does from a snap or from outside a container")
    if "compose' is not a docker command" in said or "unknown shorthand flag: 'f'" in said:
        return StackError("`docker compose` is missing. Install the Compose plugin, version 2.24 or later.")
    return StackError(f"{what}:\n" + "\n".join(said.strip().splitlines()[-15:]))


def compose(project: str, folder: Path, *files: Path, **options: Any) -> Any:
    """Relative paths in the files are taken from the folder."""
    from testcontainers.compose import DockerCompose

    logging.getLogger(DockerCompose.__module__).disabled = True  # it would print what our errors quote
    os.environ.pop("COMPOSE_REMOVE_ORPHANS", None)  # to each of our files, the other files' containers are orphans
    driver = DockerCompose(folder, list(map(str, files)), docker_command_path="docker", **options)
    driver.compose_command_property.extend(["--project-name", project, "--project-directory", str(folder)])
    return driver

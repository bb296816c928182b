"""moto, which serves S3, in an environment of its own."""

import sys
from pathlib import Path

from airflow_chaos.errors import StackError
from airflow_chaos.stack.cache import Say, cached
from airflow_chaos.stack.environment import run_uv

_VERSION = "5.2.7"  # exact, since services/moto_server.py reaches inside it
_PACKAGES = (f"moto[s3]=={_VERSION}", "flask", "flask-cors")  # far less than moto[server]


def moto_python(say: Say) -> Path:
    def install(folder: Path) -> None:
        say("Installing moto, for S3 (once)")
        steps = [
            ["venv", "--python", sys.executable, str(folder)],
            ["pip", "install", "--python", str(folder), "--compile-bytecode", *_PACKAGES],
        ]
        for step in steps:
            if reason := run_uv(folder.parent, *step):
                raise StackError(
                    f"moto, which a service of `kind: s3` needs, could not be installed in {folder}:\n"
                    f"{reason}\nCheck the network and the package index."
                )

    return cached(f"moto-{_VERSION}-py{sys.version_info.major}.{sys.version_info.minor}", install) / "bin/python"

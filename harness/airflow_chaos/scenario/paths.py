"""Paths in chaos.yaml, which are relative to it and must exist."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from airflow_chaos.scenario.mistakes import Mistake, missing_path


def locate(path: Path, info: ValidationInfo, *, folder: bool = False) -> Path:
    """The context is the folder of the file being loaded. A project built in Python has none, and is taken as it is."""
    if info.context is None:
        return path
    # Links are kept: an environment's `python` is one, and its target knows nothing of the environment.
    path = Path(os.path.abspath(info.context / os.path.expanduser(str(path).replace("\\", "/"))))
    if not os.path.exists(path):
        raise missing_path(path)
    if path.is_dir() != folder:
        raise Mistake("expected a folder, not the file" if folder else "expected a file, not the folder", str(path))
    return path


File = Annotated[Path, AfterValidator(lambda path, info: locate(path, info))]
Folder = Annotated[Path, AfterValidator(lambda path, info: locate(path, info, folder=True))]

"""Where a command's output goes."""

from datetime import datetime
from pathlib import Path

from airflow_chaos.errors import InputError
from airflow_chaos.runner.options import PLATFORM_SUITE


def new_folder_name() -> str:
    return f"{datetime.now():%Y-%m-%d_%H%M%S_%f}"[:-3]


def choose_out_folder(root: Path, out: Path | None) -> Path:
    if root == PLATFORM_SUITE:  # it lies in the installed package
        root = Path.cwd()
    folder = out.absolute() if out else root / "reports" / new_folder_name()
    try:
        if out is None and not folder.parent.exists():
            folder.parent.mkdir(exist_ok=True)
            (folder.parent / ".gitignore").write_text("*\n")
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The output folder {folder} cannot be made: {error.strerror}. Give --out another.") from None
    return folder

"""The user's own checks and faults: Python files that register them when they are imported."""

import importlib.util
import sys
import traceback
from pathlib import Path

from airflow_chaos.errors import InputError


def load_extension(path: Path) -> None:
    """Once, so a conftest.py that pytest has imported can be named too."""
    if any(getattr(module, "__dict__", {}).get("__file__") == str(path) for module in list(sys.modules.values())):
        return
    name = f"airflow_chaos_extension_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python file. `extensions` in chaos.yaml takes files that end in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:  # or its sys.exit() would end the command, with no scenario run
        del sys.modules[name]
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise InputError(
            f"{path}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}. "
            "Repair the file, or take it out of `extensions` in chaos.yaml."
        ) from None

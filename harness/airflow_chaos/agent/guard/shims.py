"""Writes the scripts that stand in for programs which dial in C."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from .children import SHIMS_MARK
from .postgres_programs import VALUE_OPTIONS


def write(folder: Path, python: Path, postgres_bin: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SHIMS_MARK).touch()
    programs = [("postgres_programs", shutil.which(name, path=postgres_bin)) for name in VALUE_OPTIONS]
    programs += [("web_programs", shutil.which(name)) for name in ("curl", "wget")]
    agent = Path(__file__).resolve().parents[1]
    for module, program in programs:
        if program is None or Path(program).parent == folder:
            continue
        code = f"import sys; sys.path.append(sys.argv.pop(1)); from {agent.name}.guard.{module} import main; main()"
        # -I and -S: the quickest start, and one that the task's own modules and variables cannot change.
        command = shlex.join([str(python), "-I", "-S", "-c", code, str(agent.parent), program])
        shim = folder / Path(program).name
        shim.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        shim.chmod(0o755)

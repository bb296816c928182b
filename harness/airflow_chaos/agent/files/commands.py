"""Reads a command line, and the shell scripts that it names."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from .places import NOT_FILES, SYSTEM, real_open, within


def words_of(command: Any) -> list[str]:
    return [os.fsdecode(word) for word in (command if isinstance(command, (list, tuple)) else [command])]


def mentions(texts: list[str], cwd: str, env: Mapping[Any, Any]) -> Iterator[str]:
    """The absolute paths in these texts, and in the shell scripts that they name."""
    import re

    scripts: set[str] = set()
    for text in texts:  # scripts are added as they are found
        text = expand_variables(text, env)
        quoted = re.findall(r"""(?:^|['"])(/[^'"\s$*;|&<>]+(?: [^'"\s$*;|&<>/-][^'"\s$*;|&<>]*)+)(?=$|['"])""", text)
        yield from quoted
        for path, varies in re.findall(r"""(?<![^\s'"=<>(;|&@])(/[\w.][\w.@+%=~/-]*)([$*?{]?)""", text):
            yield os.path.dirname(path) if varies else path
        for word in {*quoted, *re.findall(r"[\w./-]+", text)} - scripts:
            if script := shell_script(os.path.join(cwd, word)):
                scripts.add(word)
                texts.append(script)


def expand_variables(text: str, env: Mapping[Any, Any]) -> str:
    import re

    return re.sub(r"\$\{?(\w+)\}?", lambda variable: str(env.get(variable[1], variable[0])), text)


def shell_script(path: str) -> str:
    if not os.path.isfile(path) or any(within(os.path.abspath(path), folder) for folder in (*SYSTEM, *NOT_FILES)):
        return ""
    with contextlib.suppress(OSError), real_open(path, errors="replace") as file:
        first = file.readline(200)
        if path.endswith((".sh", ".bash")) or (first.startswith("#!") and "sh" in first):
            return first + file.read()
    return ""

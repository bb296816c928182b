"""The output files that a shell command writes with `>` or `>>`, which no hook in Python sees."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..patching import wrap
from .commands import expand_variables, shell_script, words_of
from .outputs import Output, as_output
from .places import task_token

_SHELLS = ("sh", "bash", "dash", "zsh")
_REDIRECTION = re.compile(r"""(>>?)\s*((?:"[^"]*"|'[^']*'|[^\s"';|&<>()])+)""")


def patch_subprocess(subprocess: Any) -> None:
    wrap(subprocess.Popen, "__init__", _start)
    wrap(subprocess.Popen, "wait", _wait)


def _start(original: Callable[..., None], process: Any, args: Any, *more: Any, **options: Any) -> None:
    if task_token():
        if not isinstance(args, (str, bytes, os.PathLike, list, tuple)):  # such as map(str, ...), which is read once
            args = list(args)
        words = words_of(args)
        cwd, env = os.fsdecode(options.get("cwd") or "."), options.get("env") or os.environ
        is_shell = options.get("shell") or (words and os.path.basename(words[0]) in _SHELLS)
        texts = (words if is_shell else []) + [
            shell_script(os.path.join(cwd, name)) for word in words for name in word.split()[:1]
        ]
        process.chaos_targets = {
            path: (_stamp(path), os.path.getsize(path) if appends and os.path.isfile(path) else 0)
            for path, appends in _targets("\n".join(texts), cwd, env)
        }
    original(process, args, *more, **options)


def _wait(original: Callable[..., int], process: Any, *args: Any, **kwargs: Any) -> int:
    status = original(process, *args, **kwargs)
    for path, (stamp, old_size) in vars(process).pop("chaos_targets", {}).items():
        if _stamp(path) not in (None, stamp):  # a staging file is gone by now
            Output(path, old_size).close()
    return status


def _targets(text: str, cwd: str, env: Mapping[Any, Any]) -> Iterator[tuple[str, bool]]:
    for arrow, word in _REDIRECTION.findall(expand_variables(text, env)):
        if path := as_output(os.path.realpath(os.path.join(cwd, re.sub("[\"']", "", word)))):
            yield path, arrow == ">>"


def _stamp(path: str) -> tuple[int, int] | None:
    return (os.stat(path).st_mtime_ns, os.path.getsize(path)) if os.path.isfile(path) else None

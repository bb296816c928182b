"""Tells the harness of a path outside the lane before a task changes it, so that it can be put back."""

from __future__ import annotations

import _thread
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

from .commands import mentions, words_of
from .places import SYSTEM, ask, inside_folders, path_of, task_token, within

_SHARED_TOPS = {"/", "/tmp", "/var", "/var/tmp", "/usr", "/usr/local", "/opt", "/home", "/private/tmp"}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_told: set[tuple[str, str, str]] = set()  # token, question, path
_threads_in_hook: set[int] = set()


def audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _WATCHED or (event == "open" and not args[2] & _WRITING):
        return
    thread = _thread.get_ident()
    if thread not in _threads_in_hook:  # our own imports write bytecode
        _threads_in_hook.add(thread)
        try:
            if task_token():
                _WATCHED[event](*args)
        finally:
            _threads_in_hook.discard(thread)


def _is_news(op: str, path: str) -> bool:
    key = (task_token() or "", op, path)
    if key in _told or "__pycache__" in path or any(within(path, known) for known in inside_folders()):
        return False
    _told.add(key)
    return True


def before_write(path: Any) -> None:
    real = "" if isinstance(path, int) else os.path.realpath(os.fsdecode(path))
    if real and real not in _SHARED_TOPS and _is_news("outside_write", real):  # a nameless file opens its folder
        ask("outside_write", path=real)


def _before_entry_changes(path: Any, folder_fd: int | None = None, if_exists: bool | None = None) -> None:
    """The entry itself changes, so a link is not followed."""
    base = path_of(folder_fd) if folder_fd is not None and folder_fd >= 0 else ""
    folder, name = os.path.split(os.path.abspath(os.path.join(base, os.fsdecode(path))))
    entry = os.path.join(os.path.realpath(folder), name)
    if if_exists in (None, os.path.lexists(entry)) and _is_news("outside_write", entry):
        ask("outside_write", path=entry)


def _before_rename(source: Any, destination: Any, source_fd: int, destination_fd: int) -> None:
    _before_entry_changes(source, source_fd)
    _before_entry_changes(destination, destination_fd)


def _before_sqlite(database: Any) -> None:
    name = os.fsdecode(database)
    if name and ":memory:" not in name and "mode=memory" not in name:
        before_write(name.removeprefix("file:").partition("?")[0])


def _before_command(words: Any, cwd: Any = None, env: Mapping[Any, Any] | None = None) -> None:
    paths = {os.path.realpath(path) for path in mentions(words_of(words), os.fsdecode(cwd or "."), env or os.environ)}
    data = [
        path
        for path in sorted(paths - _SHARED_TOPS)
        if not any(within(path, folder) for folder in SYSTEM)
        and not (os.path.isfile(path) and os.access(path, os.X_OK))
        and _is_news("outside_mention", path)
    ]
    if data:
        ask("outside_mention", paths=data)


_WATCHED: dict[str, Callable[..., None]] = {
    "open": lambda path, mode, flags: before_write(path),
    "os.truncate": lambda path, length: before_write(path),
    "os.mkdir": lambda path, mode, folder_fd: _before_entry_changes(path, folder_fd, if_exists=False),
    "os.remove": functools.partial(_before_entry_changes, if_exists=True),
    "os.rmdir": functools.partial(_before_entry_changes, if_exists=True),
    "shutil.rmtree": functools.partial(_before_entry_changes, if_exists=True),
    "os.rename": _before_rename,
    "os.link": lambda source, path, source_fd, folder_fd: _before_entry_changes(path, folder_fd),
    "os.symlink": lambda source, path, folder_fd: _before_entry_changes(path, folder_fd),
    "sqlite3.connect": _before_sqlite,
    "subprocess.Popen": lambda program, words, cwd, env: _before_command(words, cwd, env),
    "os.system": _before_command,
}

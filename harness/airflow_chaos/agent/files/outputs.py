"""Reports the opening and closing of each output file, and holds it half-written when a fault asks for that."""

from __future__ import annotations

import functools
import os
from typing import Any

from .places import ask, output_folders, path_of, real_open, task_token, within

_LONGEST_CUT = 1 << 20

open_outputs: set[str] = set()


class Output:
    """An output file, from its opening to its closing."""

    def __init__(self, path: str, old_size: int) -> None:
        self._path, self._old_size = path, old_size
        self.held = bool(ask("file_opened", path=path).get("hold"))
        open_outputs.add(path)

    def hold(self) -> None:
        self.held = False
        ask("mid_write", path=self._path)

    def close(self) -> None:
        open_outputs.discard(self._path)
        if self.held and os.path.exists(self._path):
            self._hold_without_its_end()
        ask("file_closed", path=self._path)

    def _hold_without_its_end(self) -> None:
        """Native code wrote it, out of our sight. Put it back as it was a moment before it was complete."""
        with real_open(self._path, "r+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            cut = file.seek(size - min(max(size - self._old_size + 1, 0) // 2, _LONGEST_CUT))
            end = file.read()
            file.truncate(cut)
            try:
                self.hold()
            finally:
                os.pwrite(file.fileno(), end, cut)


def as_output(real: str) -> str | None:
    outputs = output_folders()
    return next((given + real[len(folder) :] for folder, given in outputs.items() if within(real, folder)), None)


class Open:
    """Stands in for `open`. Not a function, because one that a class keeps as an attribute would become a method."""

    def __init__(self) -> None:
        functools.update_wrapper(self, real_open)

    def __reduce__(self) -> str:
        return "open"

    def __call__(self, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        stream = real_open(file, mode, *args, **kwargs)
        if mode.strip("rbt") and task_token():
            path = as_output(path_of(stream.fileno()))
            if path and os.path.isfile(path):
                buffer = getattr(stream, "buffer", stream)
                _watch_raw(getattr(buffer, "raw", buffer), Output(path, os.path.getsize(path)))
        return stream


def _watch_raw(raw: Any, output: Output) -> None:
    """Every layer above ends in these two methods, so the task keeps the very file object that it asked for."""
    write, close = raw.write, raw.close

    def write_in_halves(data: Any) -> Any:
        content = bytes(data)
        if not content or not output.held:
            return write(data)
        del raw.write
        written = write(content[: len(content) // 2])
        output.hold()
        return written + write(content[written:])

    def close_and_tell() -> None:
        if not raw.closed:
            close()
            output.close()

    raw.close = close_and_tell
    if output.held:
        raw.write = write_in_halves

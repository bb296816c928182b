"""pyarrow opens files in C++, where neither the audit hook nor `open` sees it."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Callable
from typing import Any

from ..patching import after_import, wrap
from .outputs import Output, as_output, open_outputs
from .outside import before_write
from .places import task_token


def install() -> None:
    after_import("pyarrow.parquet", _watch_parquet)
    after_import("pyarrow.csv", lambda module: _watch_function(module, "write_csv", "output_file"))
    after_import("pyarrow.feather", lambda module: _watch_function(module, "write_feather", "dest"))
    after_import("pyarrow.orc", lambda module: _watch_function(module, "write_table", "where"))
    after_import("pyarrow.dataset", lambda module: wrap(module, "write_dataset", _write_dataset))
    after_import("pyarrow.ipc", lambda module: wrap(module, "new_file", _open_stream))
    after_import("pyarrow", _watch_streams)


def _local_path(where: Any, filesystem: Any = None) -> str | None:
    if not isinstance(where, (str, os.PathLike)) or not task_token():
        return None
    path = os.fsdecode(where).removeprefix("file://")
    if "://" in path or not (filesystem is None or type(filesystem).__name__ == "LocalFileSystem"):
        return None
    return os.path.realpath(os.path.expanduser(path))


def _before_native_write(where: Any, filesystem: Any = None, appends: bool = False) -> Output | None:
    if (real := _local_path(where, filesystem)) is None:
        return None
    before_write(real)
    path = as_output(real)
    if path is None or path in open_outputs:  # pandas 2 opens the file itself, and gives pyarrow only its name
        return None
    return Output(path, os.path.getsize(path) if appends and os.path.exists(path) else 0)


def _close_native(original: Callable[..., None], writer: Any) -> None:
    original(writer)
    if output := vars(writer).pop("chaos_output", None):
        output.close()


def _watch_parquet(module: Any) -> None:
    def start(
        original: Callable[..., None],
        writer: Any,
        where: Any,
        schema: Any,
        filesystem: Any = None,
        *args: Any,
        **kw: Any,
    ) -> None:
        output = _before_native_write(where, filesystem)
        original(writer, where, schema, filesystem, *args, **kw)
        writer.chaos_output = output

    wrap(module.ParquetWriter, "__init__", start)
    wrap(module.ParquetWriter, "close", _close_native)


def _watch_function(module: Any, name: str, keyword: str) -> None:
    def write(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        output = _before_native_write(args[1] if len(args) > 1 else kwargs.get(keyword))
        original(*args, **kwargs)
        if output:
            output.close()

    wrap(module, name, write)


def _write_dataset(original: Callable[..., None], data: Any, base_dir: Any, **options: Any) -> None:
    folder = _local_path(base_dir, options.get("filesystem"))
    if folder is None:
        original(data, base_dir, **options)
        return
    before_write(folder)
    visit = options.pop("file_visitor", None) or (lambda written: None)

    def visit_and_tell(written: Any) -> None:
        if path := as_output(os.path.realpath(written.path)):
            Output(path, 0).close()
        visit(written)

    original(data, base_dir, file_visitor=visit_and_tell, **options)
    # One of pyarrow's threads lets go of the visitor a little later. If Python is exiting by then, it aborts.
    visitor, deadline = weakref.ref(visit_and_tell), time.monotonic() + 5
    del visit_and_tell
    while visitor() and time.monotonic() < deadline:
        time.sleep(0.001)


def _watch_streams(pyarrow: Any) -> None:
    class OSFile(pyarrow.OSFile):  # type: ignore[misc]
        def __new__(cls, path: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            output = _before_native_write(path, appends="a" in mode) if mode.strip("rb") else None
            file = super().__new__(cls, path, mode, *args, **kwargs)  # this opens it
            file.chaos_output = output
            return file

    wrap(OSFile, "close", _close_native)
    pyarrow.OSFile = OSFile
    wrap(pyarrow, "output_stream", _open_stream)


def _open_stream(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if path := _local_path(args[0] if args else kwargs.get("source", kwargs.get("sink"))):
        before_write(path)
    return original(*args, **kwargs)

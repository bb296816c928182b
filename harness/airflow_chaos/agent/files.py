"""Watches a task's files: holds writes to its outputs half-way, and warns of writes anywhere else."""

from __future__ import annotations

import _thread
import builtins
import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .patching import after_import, wrap

FILES = "AIRFLOW_CHAOS_FILES"

_NOT_FILES = ("/dev", "/proc", "/sys")
_SYSTEM = (
    "/etc",
    *(f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in ("bin", "sbin", "lib", "lib64", "share")),
)
_SHARED_TOPS = {"/", "/tmp", "/var", "/var/tmp", "/usr", "/usr/local", "/opt", "/home", "/private/tmp"}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LONGEST_CUT = 1 << 20
_real_open = io.open

_told: set[tuple[str, str, str]] = set()  # token, question, path
_open_outputs: set[str] = set()
_threads_in_hook: set[int] = set()


@functools.cache
def install() -> None:
    sys.addaudithook(_audit)
    builtins.open = io.open = _Open()
    after_import("pyarrow.parquet", _watch_parquet)
    after_import("pyarrow.csv", lambda module: _watch_function(module, "write_csv", "output_file"))
    after_import("pyarrow.feather", lambda module: _watch_function(module, "write_feather", "dest"))
    after_import("pyarrow.orc", lambda module: _watch_function(module, "write_table", "where"))
    after_import("pyarrow.dataset", lambda module: wrap(module, "write_dataset", _write_dataset))
    after_import("pyarrow.ipc", lambda module: wrap(module, "new_file", _open_stream))
    after_import("pyarrow", _watch_streams)
    after_import("subprocess", _watch_subprocess)


def _watch_subprocess(subprocess: Any) -> None:
    from .redirections import patch_subprocess  # it needs this module

    patch_subprocess(subprocess)


def task_token() -> str | None:
    if FILES not in os.environ:
        return None
    from . import channel  # slow to import, and most processes never need it

    return os.environ.get(channel.TOKEN)


def _ask(op: str, **fields: Any) -> dict[str, Any]:
    from . import channel

    return channel.ask(op, **fields)


@functools.lru_cache(maxsize=1)
def _folders(setting: str) -> tuple[dict[str, str], list[str]]:
    """The outputs (real path: as the harness spells it), and every folder that is not outside."""
    import json

    folders = json.loads(setting)
    outputs = {os.path.realpath(folder): folder for folder in folders["outputs"]}
    private = [*folders["private"], *_NOT_FILES, *filter(None, [sys.pycache_prefix])]
    return outputs, list(map(os.path.realpath, private))


def _within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def _is_news(op: str, path: str) -> bool:
    key = (task_token() or "", op, path)
    if key in _told or "__pycache__" in path or any(_within(path, known) for known in _folders(os.environ[FILES])[1]):
        return False
    _told.add(key)
    return True


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


# Writes outside the lane


def _audit(event: str, args: tuple[Any, ...]) -> None:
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


def _before_write(path: Any) -> None:
    real = "" if isinstance(path, int) else os.path.realpath(os.fsdecode(path))
    if real and real not in _SHARED_TOPS and _is_news("outside_write", real):  # a nameless file opens its folder
        _ask("outside_write", path=real)


def _before_entry_changes(path: Any, folder_fd: int | None = None, if_exists: bool | None = None) -> None:
    """The entry itself changes, so a link is not followed."""
    base = _path_of(folder_fd) if folder_fd is not None and folder_fd >= 0 else ""
    folder, name = os.path.split(os.path.abspath(os.path.join(base, os.fsdecode(path))))
    entry = os.path.join(os.path.realpath(folder), name)
    if if_exists in (None, os.path.lexists(entry)) and _is_news("outside_write", entry):
        _ask("outside_write", path=entry)


def _before_rename(source: Any, destination: Any, source_fd: int, destination_fd: int) -> None:
    _before_entry_changes(source, source_fd)
    _before_entry_changes(destination, destination_fd)


def _before_sqlite(database: Any) -> None:
    name = os.fsdecode(database)
    if name and ":memory:" not in name and "mode=memory" not in name:
        _before_write(name.removeprefix("file:").partition("?")[0])


def _before_command(words: Any, cwd: Any = None, env: Mapping[Any, Any] | None = None) -> None:
    texts = [os.fsdecode(word) for word in (words if isinstance(words, (list, tuple)) else [words])]
    paths = {os.path.realpath(path) for path in _mentions(texts, os.fsdecode(cwd or "."), env or os.environ)}
    data = [
        path
        for path in sorted(paths - _SHARED_TOPS)
        if not any(_within(path, folder) for folder in _SYSTEM)
        and not (os.path.isfile(path) and os.access(path, os.X_OK))
        and _is_news("outside_mention", path)
    ]
    if data:
        _ask("outside_mention", paths=data)


def _mentions(texts: list[str], cwd: str, env: Mapping[Any, Any]) -> Iterator[str]:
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
    if not os.path.isfile(path) or any(_within(os.path.abspath(path), folder) for folder in (*_SYSTEM, *_NOT_FILES)):
        return ""
    with contextlib.suppress(OSError), _real_open(path, errors="replace") as file:
        first = file.readline(200)
        if path.endswith((".sh", ".bash")) or (first.startswith("#!") and "sh" in first):
            return first + file.read()
    return ""


_WATCHED: dict[str, Callable[..., None]] = {
    "open": lambda path, mode, flags: _before_write(path),
    "os.truncate": lambda path, length: _before_write(path),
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


# Writes to the outputs


class Output:
    """An output file, from its opening to its closing."""

    def __init__(self, path: str, old_size: int) -> None:
        self._path, self._old_size = path, old_size
        self.held = bool(_ask("file_opened", path=path).get("hold"))
        _open_outputs.add(path)

    def hold(self) -> None:
        self.held = False
        _ask("mid_write", path=self._path)

    def close(self) -> None:
        _open_outputs.discard(self._path)
        if self.held and os.path.exists(self._path):
            self._hold_without_its_end()
        _ask("file_closed", path=self._path)

    def _hold_without_its_end(self) -> None:
        """Native code wrote it, out of our sight. Put it back as it was a moment before it was complete."""
        with _real_open(self._path, "r+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            cut = file.seek(size - min(max(size - self._old_size + 1, 0) // 2, _LONGEST_CUT))
            end = file.read()
            file.truncate(cut)
            try:
                self.hold()
            finally:
                os.pwrite(file.fileno(), end, cut)


def as_output(real: str) -> str | None:
    outputs = _folders(os.environ[FILES])[0]
    return next((given + real[len(folder) :] for folder, given in outputs.items() if _within(real, folder)), None)


class _Open:
    """Stands in for `open`. Not a function, because one that a class keeps as an attribute would become a method."""

    def __init__(self) -> None:
        functools.update_wrapper(self, _real_open)

    def __reduce__(self) -> str:
        return "open"

    def __call__(self, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        stream = _real_open(file, mode, *args, **kwargs)
        if mode.strip("rbt") and task_token():
            path = as_output(_path_of(stream.fileno()))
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


# pyarrow, which opens files in C++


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
    _before_write(real)
    path = as_output(real)
    if path is None or path in _open_outputs:  # pandas 2 opens the file itself, and gives pyarrow only its name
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
    if folder := _local_path(base_dir, options.get("filesystem")):
        _before_write(folder)
        visit = options.get("file_visitor") or (lambda written: None)

        def visit_and_tell(written: Any) -> None:
            if path := as_output(os.path.realpath(written.path)):
                Output(path, 0).close()
            visit(written)

        options["file_visitor"] = visit_and_tell
    original(data, base_dir, **options)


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
        _before_write(path)
    return original(*args, **kwargs)

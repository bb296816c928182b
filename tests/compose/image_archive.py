"""Builds an image from this machine's own files, with no registry and no base image."""

import io
import json
import re
import shutil
import subprocess
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_TOOLS = "bash sh env id whoami uname mkdir chmod chown cat cp mv rm ls sleep touch date setpriv"


class Archive:
    def __init__(self, tar):
        self._tar = tar
        self._binaries = []

    def _entry(self, path, kind, mode, owner=0, link="", data=b""):
        entry = tarfile.TarInfo(path)
        entry.type, entry.mode, entry.uid, entry.linkname = kind, mode, owner, link
        entry.size, entry.mtime = len(data), int(time.time())
        self._tar.addfile(entry, io.BytesIO(data))

    def folder(self, path, mode=0o755, owner=0):
        self._entry(path, tarfile.DIRTYPE, mode, owner)

    def text(self, path, text, mode=0o755):
        self._entry(path, tarfile.REGTYPE, mode, data=text.encode())

    def link(self, path, target):
        self._entry(path, tarfile.SYMTYPE, 0o777, link=target)

    def copy(self, source, path=None, leave_out=()):
        source, path = Path(source), str(path or source).lstrip("/")

        def keep(entry):
            inner = Path(entry.name).relative_to(path)
            if inner.parts and any(Path(inner.parts[0]).match(pattern) for pattern in leave_out):
                return None
            if entry.isfile() and (".so" in inner.suffixes or "bin" in Path(entry.name).parts[-2:]):
                self._binaries.append(source / inner)
            entry.uid = entry.gid = 0
            entry.mtime = int(entry.mtime)
            entry.mode |= 0o044
            return entry

        self._tar.add(source.resolve(), path, filter=keep)

    def system(self, user, uid, gid, home):
        """A shell, a few tools, and the image's own user."""
        for folder in ("/usr/bin", "/usr/lib", "/usr/lib64"):
            self.folder(folder)
            self.link(folder.removeprefix("/usr"), folder[1:])
        for tool in _TOOLS.split():
            self.copy(shutil.which(tool), f"/usr/bin/{tool}")
        self.folder("/tmp", 0o1777)
        self.copy("/usr/share/zoneinfo")
        self.text("/etc/passwd", f"root:x:0:0::/root:/bin/bash\n{user}:x:{uid}:{gid}::{home}:/bin/bash\n", 0o664)
        self.text("/etc/group", f"root:x:0:\n{user}:x:{uid}:\n", 0o644)

    def add_libraries(self):
        listed = subprocess.run(["ldd", *self._binaries], capture_output=True, text=True).stdout
        needed = {Path(path) for path in re.findall(r"(/\S+) \(0x", listed)}
        copied = {binary.resolve() for binary in self._binaries}
        beside_libc = next(path.parent for path in needed if path.name.startswith("libc.so"))
        for name, library in {it.name: it for it in sorted(needed) if it.resolve() not in copied}.items():
            folder = library.parent if name.startswith("ld-") else beside_libc
            self.copy(library, "/usr" + str(folder / name).removeprefix("/usr"))


@contextmanager
def image(name, **instructions):
    """`instructions` are a Dockerfile's, such as USER. Yields the archive to fill."""
    changes = [f"--change={key} {it if isinstance(it, str) else json.dumps(it)}" for key, it in instructions.items()]
    command = ["docker", "import", *changes, "-", name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as importing:
        try:
            with tarfile.open(fileobj=importing.stdin, mode="w|", bufsize=1 << 16) as tar:
                yield Archive(tar)
        except BaseException:
            importing.kill()  # or half an image would get the name
            raise
    assert importing.returncode == 0, f"{name} could not be imported"

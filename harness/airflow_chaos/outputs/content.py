"""A file's content as bytes."""

import gzip
import hashlib
import re
import zlib
from collections.abc import Iterator, Mapping
from io import BufferedIOBase
from pathlib import Path

from airflow_chaos.frozen import Frozen
from airflow_chaos.warehouse.aliases import replace_aliases

BROKEN_GZIP = (EOFError, zlib.error, gzip.BadGzipFile)


class Content(Frozen):
    digest: str
    size: int
    ends_line: bool
    broken: bool = False  # a gzip file that stops short


def open_unpacked(path: Path) -> BufferedIOBase:
    # Unpacked, since a gzip header holds the time of writing.
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def read_content(path: Path, aliases: Mapping[str, str], volatile: str | None = None) -> Content:
    """With aliases replaced, and whatever matches `volatile` left out."""
    digest, size, last, broken = hashlib.sha256(), 0, b"", False
    try:
        for block in _blocks(path):
            text = replace_aliases(block.decode(errors="surrogateescape"), aliases)
            last = (re.sub(volatile, "\0", text) if volatile else text).encode(errors="surrogateescape")
            digest.update(last)
            size += len(last)
    except BROKEN_GZIP:
        digest.update(path.read_bytes())
        broken = True
    return Content(digest=digest.hexdigest(), size=size, ends_line=last.endswith(b"\n"), broken=broken)


def _blocks(path: Path) -> Iterator[bytes]:
    """Each ends with a line, so that none splits an alias."""
    with open_unpacked(path) as file:
        while block := file.read(1 << 20) + file.readline(1 << 24):
            yield block

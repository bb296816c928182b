"""Watches a task's files: holds writes to its outputs half-way, and warns of writes anywhere else."""

from __future__ import annotations

import builtins
import functools
import io
import sys
from typing import Any

from ..patching import after_import
from . import arrow, outputs, outside


@functools.cache
def install() -> None:
    sys.addaudithook(outside.audit)
    builtins.open = io.open = outputs.Open()
    arrow.install()
    after_import("subprocess", _watch_subprocess)


def _watch_subprocess(subprocess: Any) -> None:
    from .redirections import patch_subprocess  # it imports `re`, which most processes never need

    patch_subprocess(subprocess)

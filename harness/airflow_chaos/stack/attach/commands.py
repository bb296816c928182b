"""Runs the commands that chaos.yaml gives. No shell reads them, and nothing from a scenario goes into them."""

import asyncio
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from airflow_chaos.errors import StackError
from airflow_chaos.report.masking import Masker

DEADLINE = 600
T = TypeVar("T")


async def run_user_command(words: Sequence[str], folder: Path, secrets: Iterable[str]) -> str:
    """Returns its standard output. An interruption waits for it, or its undo could come before its effect."""
    return await to_the_end(asyncio.to_thread(_run, words, folder, Masker(secrets)))


async def to_the_end(work: Coroutine[Any, Any, T]) -> T:
    """An interruption takes effect once the work is done."""
    running = asyncio.create_task(work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        if error := running.exception():
            print(error, file=sys.stderr)  # the interruption must go on, but a failed healing must not go unsaid
        raise


def _run(words: Sequence[str], folder: Path, masker: Masker) -> str:
    def failure(what: str) -> StackError:
        return StackError(masker.mask(f"The command `{shlex.join(words)}`, from `attach` in chaos.yaml, {what}"))

    # Files, because a server that the command starts would hold a pipe open.
    with tempfile.TemporaryFile("w+", errors="replace") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        try:
            code = subprocess.call(
                words,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                timeout=DEADLINE,
                start_new_session=True,  # out of the reach of Ctrl-C
            )
        except OSError as error:
            raise failure(f"could not be started: {error.strerror}.") from None
        except subprocess.TimeoutExpired:
            raise failure(f"did not end within {DEADLINE} s.") from None
        out.seek(0)
        err.seek(0)
        if code:
            raise failure(f"ended with status {code}.\n{masker.mask(err.read())[-1000:]}".strip())
        return out.read()

"""Undoes what the notes list: at the end of every command, and after a killed one."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from airflow_chaos.errors import ChaosError, StackError
from airflow_chaos.rest.http import HttpError
from airflow_chaos.scenario.model import Fault
from airflow_chaos.stack.attach.api import RemoteApi, http_to
from airflow_chaos.stack.attach.commands import run_user_command, to_the_end
from airflow_chaos.stack.attach.notes import (
    CommandNote,
    Note,
    Notes,
    PauseNote,
    ProxyNote,
    RunNote,
    claim,
    notes_folder,
    read_notes,
)
from airflow_chaos.stack.cache import Say
from airflow_chaos.stack.toxiproxy import ToxiproxyLink

_TOXIC_PREFIX = "airflow-chaos-"
_API_RETURNS_WITHIN = 120  # seconds from the healing of a process


class NotedLink:
    """One of the user's proxies. Toxics that others have put on it are left alone."""

    def __init__(self, link: ToxiproxyLink, proxy: str, notes: Notes) -> None:
        self._link, self._proxy, self._notes = link, proxy, notes

    async def add(self, name: str, fault: Fault) -> None:
        self._notes.add(ProxyNote(proxy=self._proxy, fault=name))
        await to_the_end(self._link.add(_TOXIC_PREFIX + name, fault))

    async def remove(self, name: str) -> None:
        if (note := ProxyNote(proxy=self._proxy, fault=name)) in self._notes.page.notes:
            await self._link.remove(_TOXIC_PREFIX + name)
            self._notes.strike(note)


async def put_back(notes: Notes, secrets: list[str], say: Say = lambda _: None, pauses: bool = True) -> None:
    """Faults go first, since they need no login and the rest may need them healed. One failure stops no other."""
    order = (ProxyNote, CommandNote, RunNote, PauseNote)
    failures, patience, newest_first = [], 0, notes.page.notes[::-1]
    for note in sorted(newest_first, key=lambda note: order.index(type(note))):
        if isinstance(note, PauseNote) and not pauses:
            continue
        try:
            done = await _undo(note, notes, secrets, patience)
        except ChaosError as error:
            failures.append(str(error))
            patience = 0
            continue
        notes.strike(note)
        say(done)
        patience = _API_RETURNS_WITHIN if isinstance(note, CommandNote) else patience
    if failures:
        remedy = f"Run `airflow-chaos down` to try again. If you mend it by hand, delete {notes.path}, which lists it."
        opening = f"{notes.page.settings.url} is NOT back as it was found."
        raise StackError("\n".join([opening, *dict.fromkeys(failures), remedy]))


async def _undo(note: Note, notes: Notes, secrets: list[str], patience: float) -> str:
    page = notes.page
    if isinstance(note, CommandNote):
        await run_user_command(note.heal, page.root, secrets)
        return f"Healed the {note.target}."
    if isinstance(note, ProxyNote):
        assert page.settings.toxiproxy
        async with http_to("Toxiproxy", page.settings.toxiproxy.url, page.settings) as http:
            await ToxiproxyLink(http, name=note.proxy).restore(_TOXIC_PREFIX)
        return f"Healed the proxy {note.proxy}."
    api = RemoteApi(page.settings, page.major, page.root, secrets)
    async with api.http:
        if isinstance(note, RunNote):
            await _once_it_answers(lambda: api.end_run(note.dag, note.run_id), patience)
            return f"Ended the run {note.run_id} of {note.dag}."
        await _once_it_answers(lambda: api.set_paused(note.dag, note.paused), patience)
        return f"{'Paused' if note.paused else 'Unpaused'} {note.dag} again."


async def _once_it_answers(request: Callable[[], Awaitable[None]], patience: float) -> None:
    deadline = time.monotonic() + patience
    while True:
        try:
            return await request()
        except HttpError as error:
            if not error.may_pass or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.5)


async def heal_leftovers(root: Path, url: str | None, say: Say) -> bool:
    """What killed commands left in this target, or in any that this project was attached to. False if nothing."""
    pages = []
    for path in sorted(notes_folder().glob("*.json")):
        with suppress(FileNotFoundError):  # another project's command has just ended
            pages.append(read_notes(path).page)
    targets = [page.settings.url for page in pages if page.root == root or page.settings.url == url]
    for target in targets:
        with claim(target) as path:
            if path.exists():
                say(f"An earlier command did not put {target} back as it found it.")
                await put_back(read_notes(path), [], say)
    return bool(targets)

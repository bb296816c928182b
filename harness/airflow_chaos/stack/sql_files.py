"""Set-up SQL as people have it, made fit for psql and a database that exists and is empty."""

import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow_chaos.errors import InputError

# By how the file begins. Given one of these, psql says nothing of the cause, or runs nothing and succeeds.
_NOT_RUNNABLE = {
    rb"PGDMP|toc\.dat\0": "is a pg_dump archive, not SQL. Convert it with `pg_restore --file=dump.sql ARCHIVE`.",
    rb"\x1f\x8b|PK\x03\x04": "is compressed. Unpack it, and name the SQL file under `warehouse.setup`.",
    rb".*\0": "is not UTF-8 text. Save it as UTF-8. PowerShell's > writes UTF-16, so give pg_dump --file instead.",
    rb".*\n-- PostgreSQL database cluster dump": "is from pg_dumpall. Dump each database by itself, with pg_dump.",
}
# From this line on, only grants on the database are adapted, so that no row and no function's body ever is.
_FIRST_OBJECT = re.compile(rb"CREATE (?!DATABASE |SCHEMA )|COPY |INSERT ")
_ITS_DATABASE = rb'^(ALTER|ALTER ROLE .* IN|COMMENT ON|(?:GRANT|REVOKE) .* ON) DATABASE (".+?"|\w+) '
_OUR_DATABASE = rb'\1 DATABASE :"DBNAME" '  # psql's own variable
_ADAPTATIONS = {
    # --create: the dump goes into the database that chaos.yaml gives it, and brings its settings along.
    rb"^(CREATE DATABASE|DROP DATABASE|\\connect|\\encoding) .*": b"",
    _ITS_DATABASE: _OUR_DATABASE,
    # --clean without --if-exists
    rb"^(?!.* IF EXISTS )(DROP |ALTER (FOREIGN )?TABLE .* DROP |SELECT pg_catalog\.lo_unlink\(').*": b"",
    # --schema=public
    rb'^CREATE SCHEMA "?public"?;': b"CREATE SCHEMA IF NOT EXISTS public;",
    # pg_dump 17 and later write this, and older servers refuse it.
    rb"^SET transaction_timeout = 0;": b"",
}


def is_dump(file: Path) -> bool:
    with file.open("rb") as source:
        return b"-- PostgreSQL database dump" in source.read(100)


@contextmanager
def runnable(file: Path, scratch: Path) -> Iterator[Path]:
    """The file itself, or for a dump that needs it, an adapted copy in `scratch` with the same line numbers."""
    with file.open("rb") as source:
        start = source.read(100)
        for pattern, problem in _NOT_RUNNABLE.items():
            if re.match(pattern, start, re.DOTALL):
                raise InputError(f"{file} {problem}")
        source.seek(0)
        lines = [*itertools.takewhile(lambda line: not _FIRST_OBJECT.match(line), source)] if is_dump(file) else []
        adapted = head = b"".join(lines)
        for pattern, replacement in _ADAPTATIONS.items():
            adapted = re.sub(pattern, replacement, adapted, flags=re.MULTILINE)
        if adapted == head:
            yield file
            return
        with tempfile.NamedTemporaryFile(dir=scratch, suffix=".sql") as copy:
            copy.write(adapted)
            source.seek(len(head))
            copy.writelines(_with_grants_adapted(source))
            copy.flush()
            yield Path(copy.name)


def _with_grants_adapted(lines: Iterable[bytes]) -> Iterator[bytes]:
    """pg_dump puts those on the database after the rows, under a heading."""
    reached = False
    for line in lines:
        reached = reached or line.startswith(b"-- Name: DATABASE ")
        yield re.sub(_ITS_DATABASE, _OUR_DATABASE, line) if reached else line

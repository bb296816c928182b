"""The shim for psql and its kin: reads the address from the command line, and pins it."""

from __future__ import annotations

import os
import re
import signal
import sys
from urllib.parse import unquote

from . import libpq

# Each program's short options that take a value, besides -h, -p and -U.
VALUE_OPTIONS = {
    "psql": "cdfFLoPRTv",
    "pg_dump": "deEfFjnNStTZ",
    "pg_dumpall": "dEflS",
    "pg_restore": "dfFIjLnNPStT",
    "pg_isready": "dt",
    "pg_basebackup": "dDFTXlZcrsSt",
    "pgbench": "bcDfFIjLMPRstT",
    "createdb": "ODTElS",
    "dropdb": "",
    "createuser": "acgmv",
    "dropuser": "",
    "vacuumdb": "djnNPt",
    "reindexdb": "dijSt",
    "clusterdb": "dt",
}
_ADDRESS_OPTIONS = {"-h": "host", "--host": "host", "-p": "port", "--port": "port"}
_DATABASE_OPTIONS = ("-d", "--dbname", "--maintenance-db")
# Others need not be known: their values cannot be taken for an option or a connection string.
_LONG_VALUE_OPTIONS = {"--host", "--port", "--command", "--set", "--variable", "--pset", "--file", *_DATABASE_OPTIONS}
_OFFLINE_OPTIONS = {"--version", "-V", "--help", "-?"}

_URI = re.compile(r"postgres(?:ql)?://(?:([^:@/]*)(?::([^@/]*))?@)?([^/?]*)(?:/([^?]*))?(?:\?(.*))?", re.DOTALL)
_PAIR = r"\s*(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\])*)(?=\s|$))"


def parse_conninfo(text: str) -> dict[str, str] | None:
    """None if it is not a connection string, but a plain name."""
    if uri := _URI.fullmatch(text):
        user, password, places, dbname, query = uri.groups("")
        hosts, ports = zip(*(re.findall(r"(?s)^(\[.*\]|[^:]*):?(.*)", place)[0] for place in places.split(",")))
        host = ",".join(host.strip("[]") for host in hosts)
        parts = {"user": user, "password": password, "host": host, "port": ",".join(ports), "dbname": dbname}
        parts = {key: value for key, value in parts.items() if value.strip(",")}
        parts.update(re.findall(r"([^&=]+)=([^&]*)", query))
        return {unquote(key): unquote(value) for key, value in parts.items()}
    if not re.fullmatch(rf"(?:{_PAIR})+\s*", text):
        return None
    pairs = {key: re.sub(r"\\(.)", r"\1", quoted or bare) for key, quoted, bare in re.findall(_PAIR, text)}
    return pairs if pairs.keys() & libpq.VARIABLES.keys() else None


def _format_conninfo(parameters: dict[str, str]) -> str:
    escaped = {key: re.sub(r"(['\\])", r"\\\1", value) for key, value in parameters.items()}
    return " ".join(f"{key}='{value}'" for key, value in escaped.items())


def _split(program: str, words: list[str]) -> list[tuple[str, str | None]]:
    """Options with their values. A plain argument is the value of the option ""."""
    takes_value = VALUE_OPTIONS[program] + "hpU"
    parts: list[tuple[str, str | None]] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            parts += [(word, None), *(("", plain) for plain in rest)]
        elif word.startswith("--"):
            option, equals, value = word.partition("=")
            parts.append((option, value if equals else next(rest, None) if option in _LONG_VALUE_OPTIONS else None))
        elif re.match(r"-[\w?]", word):
            for end, letter in enumerate(word[1:], 2):
                parts.append((f"-{letter}", (word[end:] or next(rest, None)) if letter in takes_value else None))
                if letter in takes_value:
                    break
        else:
            parts.append(("", word))
    return parts


def _join(option: str, value: str | None) -> list[str]:
    if value is None:
        return [option]
    return [f"{option}={value}"] if option.startswith("--") else [option, value] if option else [value]


def _pin(program: str, words: list[str]) -> list[str]:
    """Returns the new arguments, and sets the environment to match."""
    parts = _split(program, words)
    options = {option for option, _ in parts}
    if options & _OFFLINE_OPTIONS or (program == "pg_restore" and options.isdisjoint(_DATABASE_OPTIONS)):
        return words
    given = {_ADDRESS_OPTIONS[option]: value for option, value in parts if option in _ADDRESS_OPTIONS and value}
    parts = [(option, value) for option, value in parts if option not in _ADDRESS_OPTIONS]
    strings = {
        place: parameters
        for place, (option, value) in enumerate(parts)
        if option in ("", *_DATABASE_OPTIONS) and value and (parameters := parse_conninfo(value)) is not None
    }
    for parameters in strings.values():
        given.update(parameters)
    wanted = libpq.settings(given)
    pinned, to_warehouse = libpq.overrides(wanted)
    if to_warehouse and libpq.POISON in os.environ.get("PGOPTIONS", ""):
        pinned["options"] += f" {libpq.POISON}"  # so that \connect leads nowhere else
    # A service would outrank the environment, so its settings take its place.
    for key, value in {**wanted, **pinned, "service": ""}.items():
        if key in libpq.VARIABLES:
            os.environ.pop(libpq.VARIABLES[key], None)
            os.environ.update({libpq.VARIABLES[key]: value} if value else {})
    for place, parameters in strings.items():
        kept = {key: value for key, value in parameters.items() if key not in pinned and key != "service"}
        parts[place] = (parts[place][0], _format_conninfo({**kept, "port": pinned["port"]}))
    return [word for part in parts for word in _join(*part)]


def main() -> None:
    program, *words = sys.argv[1:]
    name = os.path.basename(program)
    try:
        words = _pin(name, words)
    except OSError as error:
        print(f"{name}: error: {error.strerror or error}", file=sys.stderr)
        sys.exit(2)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that
    os.execv(program, [program, *words])

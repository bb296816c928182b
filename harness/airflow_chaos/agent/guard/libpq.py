"""Works out where libpq would connect, and pins it to where it may."""

from __future__ import annotations

import errno
import itertools
import os
import re
from collections.abc import Mapping

from . import policy

POISON = "-c airflow_chaos_guard=on"  # the tap removes it, and a real Postgres rejects it

VARIABLES = {
    "host": "PGHOST",
    "hostaddr": "PGHOSTADDR",
    "port": "PGPORT",
    "dbname": "PGDATABASE",
    "user": "PGUSER",
    "password": "PGPASSWORD",
    "passfile": "PGPASSFILE",
    "service": "PGSERVICE",
    "options": "PGOPTIONS",
    "application_name": "PGAPPNAME",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "client_encoding": "PGCLIENTENCODING",
    "sslmode": "PGSSLMODE",
    "sslcert": "PGSSLCERT",
    "sslkey": "PGSSLKEY",
    "sslrootcert": "PGSSLROOTCERT",
    "sslcertmode": "PGSSLCERTMODE",
    "sslnegotiation": "PGSSLNEGOTIATION",
    "gssencmode": "PGGSSENCMODE",
    "channel_binding": "PGCHANNELBINDING",
    "require_auth": "PGREQUIREAUTH",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
}
# Demands that the warehouse cannot meet. Each is relaxed only if it was made, since an older libpq may not know it.
_RELAXED = {
    "sslrootcert": "",
    "sslcertmode": "allow",
    "sslnegotiation": "postgres",
    "gssencmode": "disable",
    "channel_binding": "disable",
    "require_auth": "",
    "target_session_attrs": "any",
}


def settings(given: Mapping[str, str]) -> dict[str, str]:
    """What libpq would use: the given parameters, then the service file's, then the environment's."""
    inherited = {key: os.environ[name] for key, name in VARIABLES.items() if name in os.environ}
    if inherited.get("hostaddr") == policy.LOOPBACK:  # our own backstop
        del inherited["hostaddr"]
    service = given.get("service") or inherited.get("service")
    return {**inherited, **(_service(service) if service else {}), **given}


def _service(name: str) -> dict[str, str]:
    import configparser

    paths = [os.environ.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf")]
    if "PGSYSCONFDIR" in os.environ:
        paths.append(os.path.join(os.environ["PGSYSCONFDIR"], "pg_service.conf"))
    for path in paths:
        services = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False)
        services.read(path)
        if name in services:
            return dict(services[name])
    raise ConnectionError(f'definition of service "{name}" not found in {" or ".join(paths)}')


def is_socket(host: str) -> bool:
    return not host or host.startswith(("/", "@"))


def overrides(wanted: Mapping[str, str]) -> tuple[dict[str, str], bool]:
    """The parameters to force on a connection with these `settings`, and whether it now leads to the warehouse."""
    routes = policy.current()
    hosts, numeric, ports = (wanted.get(key, "").split(",") for key in ("host", "hostaddr", "port"))
    if len(ports) == 1:
        ports *= max(len(hosts), len(numeric))
    options = wanted.get("options", "").replace(POISON, "").strip()
    admitted, refused = [], []
    for host, hostaddr, port_text in itertools.zip_longest(hosts, numeric, ports, fillvalue=""):
        if not re.fullmatch(r"\s*\d*\s*", port_text):
            raise ConnectionError(f'invalid port number: "{port_text}"')
        port = int(port_text.strip() or 5432)
        name = "localhost" if is_socket(host) else host
        verdict = routes.judge(hostaddr or name, port)
        target = verdict.target if verdict else routes.alias(name, port)
        if target and target.name == policy.WAREHOUSE:
            policy.Verdict(target).announce()
            relaxed = {key: value for key, value in _RELAXED.items() if key in wanted}
            place = {"host": policy.LOOPBACK, "hostaddr": policy.LOOPBACK, "port": str(target.port)}
            return {**relaxed, **place, "password": target.password, "sslmode": "disable", "options": options}, True
        if verdict and not target:
            admitted.append((verdict, host, hostaddr, str(port)))
        else:
            refused.append(policy.address(hostaddr or name, port))
    if not admitted:
        raise ConnectionRefusedError(errno.ECONNREFUSED, "\n".join(map(policy.refuse, refused)))
    verdicts, *columns = zip(*admitted)
    for verdict in verdicts:
        verdict.announce()
    pinned = {
        key: ",".join(column) if any(column) else "" for key, column in zip(("host", "hostaddr", "port"), columns)
    }
    return {**pinned, "options": options}, False

"""The environment of a task's subprocesses, which carries the guard to them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from ..patching import wrap
from . import family, libpq, policy

SHIMS_MARK = ".airflow-chaos-shims"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_DEAD_PROXY = "http://host-is-not-in-allow-hosts.airflow-chaos.invalid"  # the name shows in the client's error
_AGENT_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_SHELL_PATH = "/usr/local/bin:/usr/bin:/bin"


def backstops() -> dict[str, str]:
    return {
        "PGOPTIONS": libpq.POISON,
        "PGHOSTADDR": policy.LOOPBACK,
        **dict.fromkeys(PROXY_VARIABLES, _DEAD_PROXY),
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "DOCKER_HOST": "unix:///dev/null/refused-by-airflow-chaos/docker.sock",
        # dbt would otherwise call home on every run, and be reported for it.
        "DO_NOT_TRACK": "1",
        "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    }


def hide_dead_proxy(request: Any) -> None:
    """Python's HTTP clients all ask urllib for proxies. Their sockets are guarded, so they need no backstop."""

    def proxies(original: Callable[[], dict[str, str]]) -> dict[str, str]:
        return {scheme: url for scheme, url in original().items() if url != _DEAD_PROXY}

    wrap(request, "getproxies", proxies)
    wrap(request, "getproxies_environment", proxies)


def guard_subprocesses(subprocess: Any) -> None:
    def start(original: Callable[..., None], popen: Any, args: Any, *rest: Any, **options: Any) -> None:
        family.root()
        _exempt_from_dead_proxy()
        shims = next((folder for folder in os.get_exec_path() if os.path.exists(f"{folder}/{SHIMS_MARK}")), None)
        if options.get("env") is not None:
            options["env"] = _guarded(options["env"], shims)
        if shims and isinstance(args, (list, tuple)) and args:
            shim = os.path.join(shims, os.path.basename(os.fsdecode(args[0])))
            if os.path.isabs(args[0]) and os.path.isfile(shim):
                args = [shim, *args[1:]]
        original(popen, args, *rest, **options)

    wrap(subprocess.Popen, "__init__", start)


def _exempt_from_dead_proxy() -> None:
    if os.environ.get("http_proxy") == _DEAD_PROXY:
        routes = policy.current()
        direct = [policy.address(policy.LOOPBACK, port) for port in sorted({*routes.targets, *routes.stack})]
        direct += [pattern.host.lstrip("*") for pattern in routes.allow]
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(direct)


def _guarded(chosen: Mapping[str, str], shims: str | None) -> dict[str, str]:
    """An environment made from scratch, as by `BashOperator(env=...)`, would otherwise leave the guard behind."""
    carried = {"HOME", "no_proxy", "NO_PROXY", *backstops()}
    kept = {name: value for name, value in os.environ.items() if name in carried or name.startswith("AIRFLOW_CHAOS_")}
    env = {**kept, **chosen}
    if libpq.POISON in kept.get("PGOPTIONS", "") and libpq.POISON not in env["PGOPTIONS"]:
        env["PGOPTIONS"] += f" {libpq.POISON}"
    if shims:
        env["PATH"] = _first(shims, env.get("PATH", _SHELL_PATH))
    env["PYTHONPATH"] = _first(_AGENT_FOLDER, env.get("PYTHONPATH", ""))
    return env


def _first(folder: str, search_path: str) -> str:
    return os.pathsep.join([folder, *(other for other in search_path.split(os.pathsep) if other not in ("", folder))])

"""Links through a Toxiproxy server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow_chaos.errors import StackError
from airflow_chaos.rest.http import Http, HttpError
from airflow_chaos.scenario.model import Fault
from airflow_chaos.stack.ports import HOST, Port, port_taken
from airflow_chaos.stack.processes import Process, wait_until

_BOTH = ("upstream", "downstream")


def spawn_toxiproxy(program: Path, port: int, log: Path) -> Process:
    command = [str(program), "-host", HOST, "-port", str(port)]
    return Process.spawn("Toxiproxy", command, log, env={"LOG_LEVEL": "error"})


def _toxics(fault: Fault) -> list[tuple[str, str, dict[str, int]]]:
    """Type, stream and attributes."""
    return {
        "drop": [],
        "reset": [("reset_peer", stream, {"timeout": 0}) for stream in _BOTH],
        "hang": [("timeout", stream, {"timeout": 0}) for stream in _BOTH],
        "latency": [("latency", "downstream", {"latency": round(fault.delay * 1000)})],
        "throttle": [("bandwidth", stream, {"rate": fault.rate}) for stream in _BOTH],
        "truncate": [("limit_data", "downstream", {"bytes": fault.bytes})],
    }[fault.kind]


class Toxiproxy:
    def __init__(self, port: int) -> None:
        self.http = Http("Toxiproxy", f"http://{HOST}:{port}")

    async def wait_ready(self, process: Process) -> None:
        await wait_until(lambda: self.http.answers("/version"), "answer", process)

    async def link(self, upstream: int, resettable: bool = False) -> "ToxiproxyLink":
        reserved = Port()
        link = ToxiproxyLink(self.http, reserved.number)
        link.on_close.append(reserved.release)
        proxy = {"name": str(link.port), "listen": f"{HOST}:{link.port}", "upstream": f"{HOST}:{upstream}"}
        await self.http.call("POST", "/proxies", proxy)
        if resettable:
            # Toxiproxy resets only connections that opened under such a toxic. This one never fires by itself.
            await link.add_toxic("resettable", "reset_peer", "downstream", {"timeout": 0}, toxicity=0)
        return link


class ToxiproxyLink:
    """A proxy that the harness made is named after its port. `name` is for one that was there before."""

    def __init__(self, http: Http, port: int = 0, name: str = "") -> None:
        self._http, self.port = http, port
        self.on_close: list[Callable[[], None]] = []
        self._path = f"/proxies/{quote(name, safe='') or port}"
        self._faults: dict[str, Fault] = {}

    async def add(self, name: str, fault: Fault) -> None:
        self._faults[name] = fault
        if fault.kind in ("drop", "reset"):  # the reset toxic alone would spare connections that are idle
            await self._enable(False)
        for kind, stream, attributes in _toxics(fault):
            await self.add_toxic(f"{name}-{stream}", kind, stream, attributes)
        if fault.kind == "reset":
            await self._enable_unless_dropped()

    async def remove(self, name: str) -> None:
        fault = self._faults.pop(name)
        for _, stream, _ in _toxics(fault):
            await self._http.call("DELETE", f"{self._path}/toxics/{name}-{stream}")
        if fault.kind == "drop":
            await self._enable_unless_dropped()

    async def restore(self, prefix: str) -> None:
        """Undoes the faults whose names begin so, whoever added them and however far they got."""
        for toxic in await self._http.call("GET", f"{self._path}/toxics"):
            if toxic["name"].startswith(prefix):
                await self._http.call("DELETE", f"{self._path}/toxics/{toxic['name']}")
        await self._enable(True)

    async def close(self) -> None:
        try:
            await self._http.call("DELETE", self._path)
        finally:
            for release in self.on_close:
                release()

    async def add_toxic(self, name: str, kind: str, stream: str, attributes: dict[str, int], toxicity: int = 1) -> None:
        toxic = {"name": name, "type": kind, "stream": stream, "toxicity": toxicity, "attributes": attributes}
        stored = await self._http.call("POST", f"{self._path}/toxics", toxic)
        _confirm(attributes, stored["attributes"])  # it turns an attribute that it does not know into zero

    async def _enable_unless_dropped(self) -> None:
        if all(fault.kind != "drop" for fault in self._faults.values()):
            await self._enable(True)

    async def _enable(self, enabled: bool) -> None:
        try:
            _confirm({"enabled": enabled}, await self._http.call("POST", self._path, {"enabled": enabled}))
        except HttpError as error:
            if self.port and "address already in use" in error.body:
                raise port_taken(self.port) from None
            raise


def _confirm(asked: dict[str, Any], stored: dict[str, Any]) -> None:
    if any(stored.get(key) != value for key, value in asked.items()):
        raise StackError(f"Toxiproxy was asked for {asked} but set {stored}. Use Toxiproxy 2.5 or later.")

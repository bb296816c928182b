"""What a network fault needs from whatever carries the connection."""

from typing import Protocol

from airflow_chaos.scenario.model import Fault


class Link(Protocol):
    """One listening port, relayed to one upstream port."""

    @property
    def port(self) -> int: ...

    async def add(self, name: str, fault: Fault) -> None:
        """Returns once the fault is in place."""

    async def remove(self, name: str) -> None: ...

    async def close(self) -> None: ...


class Proxy(Protocol):
    async def link(self, upstream: int, resettable: bool = False) -> Link:
        """`resettable` must be known in advance: a TCP reset is arranged when a connection opens."""

"""How a stack's programs are run: the one thing in which `native` and `compose` differ."""

import asyncio
import hashlib
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_chaos import agent
from airflow_chaos.rest.api import USER as API_USER
from airflow_chaos.stack.cache import cache_folder
from airflow_chaos.stack.postgres import Postgres
from airflow_chaos.stack.processes import Process
from airflow_chaos.stack.run_folder import RunFolder
from airflow_chaos.stack.settings import Addresses
from airflow_chaos.stack.toxiproxy import Toxiproxy

AGENT = "airflow_chaos_agent"
# Each stack gives this user a password of its own.
_AIRFLOW_2_USER = (
    "sync-perm",
    f"users create -r Admin -u {API_USER} -f - -l - -e {API_USER}@localhost --use-random-password",
)


def install_agent(folder: Path) -> None:
    shutil.copytree(Path(agent.__file__).parent, folder / AGENT)
    (folder / "sitecustomize.py").write_text(f"import {AGENT}.boot\n\n{AGENT}.boot.install()\n")


@dataclass(frozen=True)
class Programs(ABC):
    python: Path
    airflow_version: str
    postgres: Path
    postgres_version: str
    toxiproxy: Path | None
    redis: Path | None  # with Celery
    notices: tuple[str, ...]

    @abstractmethod
    def runtime(self, folder: RunFolder) -> "Runtime": ...

    @property
    @abstractmethod
    def warehouse_key(self) -> object:
        """What an empty warehouse depends on."""

    @property
    @abstractmethod
    def metadata_key(self) -> object:
        """What a new metadata database depends on."""

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(int(part) for part in self.airflow_version.split(".")[:2])

    @property
    def user_commands(self) -> tuple[str, ...]:
        """The `airflow` commands that make the API's user."""
        return _AIRFLOW_2_USER if self.version < (3,) else ()

    @property
    def empty_cluster(self) -> Path:
        return _cluster("warehouse", self.warehouse_key)

    @property
    def migrated_cluster(self) -> Path:
        return _cluster("metadata", self.metadata_key)


def _cluster(name: str, key: object) -> Path:
    """A Postgres data folder in the cache."""
    return cache_folder() / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"


class Runtime(ABC):
    root: Process | None  # Airflow's parts cannot be started without it

    def __init__(self, programs: Programs, folder: RunFolder) -> None:
        self.programs, self.folder = programs, folder

    @abstractmethod
    async def open(self, *ports: int) -> None:
        """Once the agent is installed, and before all else. The harness will connect to these ports on loopback."""

    @abstractmethod
    def close(self) -> None:
        """Leaves the programs running."""

    @abstractmethod
    def find(self, key: str) -> Process | None:
        """In a warm stack."""

    @abstractmethod
    def postgres(self, key: str, port: int | None = None, settings: Sequence[str] = ()) -> Postgres:
        """Not yet started, and with no data."""

    @abstractmethod
    async def start_toxiproxy(self, port: int) -> Process: ...

    @abstractmethod
    def toxiproxy(self, port: int, addresses: Addresses) -> Toxiproxy: ...

    @abstractmethod
    async def start_broker(self, configuration: Path) -> Process: ...

    @abstractmethod
    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """As one of Airflow's parts would."""

    @abstractmethod
    async def run_airflow(self, arguments: Sequence[str], env: dict[str, str], server: Postgres) -> str | None:
        """Runs an `airflow` command that can reach the server's socket. If it fails, says where and how."""

    @abstractmethod
    async def start_airflow(self, env: dict[str, str], home: Path) -> None:
        """From now on, `fork` starts programs in this environment."""

    @abstractmethod
    async def fork(self, key: str, name: str, module: str, argv: Sequence[str], **options: object) -> Process:
        """Runs the module's `main` with Airflow imported. The options are `preload`, `standby` and `cwd`."""

    @abstractmethod
    async def stop_airflow(self) -> None:
        """Ends whatever was forked."""

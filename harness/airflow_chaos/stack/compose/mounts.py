"""Files that tasks write outside the stack, which a container names differently from this machine."""

from collections.abc import Mapping
from pathlib import Path

from airflow_chaos.errors import ChaosError
from airflow_chaos.stack.outside import OutsideFiles


class MountedFiles(OutsideFiles):
    """`mounts` gives this machine's folder for each folder of the container that has one."""

    def __init__(self, folder: Path, mounts: Mapping[Path, Path]) -> None:
        super().__init__(folder)
        self._mounts = mounts

    def _here(self, name: str) -> str | None:
        path = Path(name)
        mount = next((folder for folder in (path, *path.parents) if folder in self._mounts), None)
        return str(self._mounts[mount] / path.relative_to(mount)) if mount else None

    def reaches(self, name: str) -> bool:
        return self._here(name) is not None

    def signature(self, name: str) -> int | None:
        return super().signature(here) if (here := self._here(name)) else None

    def save(self, name: str) -> str | None:
        here = self._here(name)
        if here is None:
            raise ChaosError(
                f"A task writes {name} in its container, where it cannot be put back before the next run. In "
                "chaos.yaml, list its folder under `outputs`, or bind-mount a folder there in `compose.override`."
            )
        return super().save(here)

"""Programs from conda-forge, for a machine that lacks them."""

import sys
from pathlib import Path

from airflow_chaos.errors import StackError
from airflow_chaos.stack.cache import Say, cached, run_installer


def conda_programs(package: str, versions: str, say: Say) -> Path:
    """The folder that holds the package's programs."""

    def build(prefix: Path) -> None:
        say(f"Installing {package} from conda-forge (once)")
        # In a process of its own, which Ctrl-C ends at once, and which needs no event loop of the caller's.
        command = [sys.executable, "-m", __name__, f"{package} {versions}", str(prefix)]
        if reason := run_installer(command, prefix):
            raise StackError(
                f"This machine has no usable {package}, and conda-forge could not supply it:\n{reason}\n"
                f"Install {package} ({versions}) and put it on PATH."
            )

    return cached(f"conda-{package}", build) / "bin"


async def _install(spec: str, prefix: str) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False, execute_link_scripts=False)


if __name__ == "__main__":
    import asyncio

    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no narrower base
        sys.exit(str(error))

"""Does once, before the workers fork, what every task would otherwise do for itself."""

from __future__ import annotations

import gc


def warm_up() -> None:
    gc.freeze()

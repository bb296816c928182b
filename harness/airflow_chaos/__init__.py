"""Breaks a real Airflow and its warehouse on purpose, and checks the retries and the data."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_chaos.checks.verdict import Check, check
    from airflow_chaos.errors import ChaosError
    from airflow_chaos.faults.base import Disruption, disrupts
    from airflow_chaos.gate import Hit, Release
    from airflow_chaos.history import History
    from airflow_chaos.results import Finding, ScenarioResult
    from airflow_chaos.scenario.model import At, Expect, Fault, Scenario
    from airflow_chaos.testing.chaos import Chaos, Inconclusive, Run

__all__ = [
    "At",
    "Chaos",
    "ChaosError",
    "Check",
    "Disruption",
    "Expect",
    "Fault",
    "Finding",
    "History",
    "Hit",
    "Inconclusive",
    "Release",
    "Run",
    "Scenario",
    "ScenarioResult",
    "check",
    "disrupts",
]

# Imported on first use: pytest loads this package in every project, and the command line wants a quick start.
_HOMES = {
    "checks.verdict": ("Check", "check"),
    "errors": ("ChaosError",),
    "faults.base": ("Disruption", "disrupts"),
    "gate": ("Hit", "Release"),
    "history": ("History",),
    "results": ("Finding", "ScenarioResult"),
    "scenario.model": ("At", "Expect", "Fault", "Scenario"),
    "testing.chaos": ("Chaos", "Inconclusive", "Run"),
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

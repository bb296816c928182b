"""The user's rules, from `tables` in chaos.yaml."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from airflow_chaos.scenario.project import TableRule
from airflow_chaos.warehouse.catalog import Table
from airflow_chaos.warehouse.masks import Mask, Plan
from airflow_chaos.warehouse.naming import did_you_mean


def _matches(key: str, table: Table) -> bool:
    spellings = (".".join(table.path[start:]) for start in range(len(table.path)))
    return any(key == spelling or fnmatchcase(spelling, key) for spelling in spellings)


def _ignored(rule: TableRule) -> tuple[str, ...]:
    return () if rule.ignore is True else rule.ignore


def plan_by_rules(table: Table, rules: Mapping[str, TableRule]) -> Plan:
    own = [rule for key, rule in rules.items() if _matches(key, table)]
    exact = tuple(name for rule in own for name in rule.compare)
    ignored = {name for rule in own for name in _ignored(rule)} - set(exact)
    return Plan(
        masks={name: (Mask(kind="rule"),) for name in table.names if name in ignored},
        exact=exact,
        skipped=any(rule.ignore is True for rule in own),
        append_only=any(rule.append_only for rule in own),
        digest=table.digest,
    )


def find_misspelt(tables: Collection[Table], rules: Mapping[str, TableRule]) -> list[str]:
    """A rule that matches several tables is meant for whichever of them have the column."""
    doubts = []
    for key, rule in rules.items():
        known = sorted({name for table in tables if _matches(key, table) for name in table.names})
        doubts += [
            f"The rule for {key} in chaos.yaml names the column {name}, which is not there.{did_you_mean(name, known)}"
            for name in (*_ignored(rule), *rule.compare)
            if known and name not in known
        ]
    return doubts

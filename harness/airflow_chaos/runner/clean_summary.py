"""A clean run in a few numbers, so that stored results can be compared after its rows are gone."""

import hashlib

from airflow_chaos.outputs.baseline import FileBaseline, masked_digests
from airflow_chaos.results import CleanSummary, Content
from airflow_chaos.runner.reference import Reference
from airflow_chaos.warehouse.baseline import Expected


def summarize_reference(reference: Reference) -> CleanSummary:
    output: dict[str, Content] = {}
    for expected in reference.tables.databases.values() if reference.tables else ():
        output |= _tables(expected)
    if reference.files:
        output |= _files(reference.files) | _tables(reference.files.rows)
    return CleanSummary(state=reference.clean.state, tasks=reference.clean.tasks, output=output)


def _tables(expected: Expected) -> dict[str, Content]:
    """Those that the run wrote. One whose name varies goes by its pattern."""
    contents = {}
    for label, plan in expected.plans.items():
        if plan.written and not plan.skipped:
            table = expected.clean.tables[label]
            contents[expected.patterns.get(label, label)] = Content(
                rows=table.rows,
                columns=table.names,
                ignored=tuple(sorted(plan.masks)),
                digest=None if plan.unstable else plan.digest,
            )
    return contents


def _files(baseline: FileBaseline) -> dict[str, Content]:
    """Those that cannot be read as rows."""
    contents = {}
    for label, group in baseline.groups.items():
        if not (group.skipped or group.staging or label in baseline.rows.plans):
            digests = sorted(masked_digests(group.files, baseline.runs[-1], baseline.runs, group.random_ids))
            digest = hashlib.sha256(" ".join(digests).encode()).hexdigest()[:32]
            contents[label] = Content(digest=None if group.unstable else digest)
    return contents

"""The end of the log that explains a finding."""

from pathlib import Path

from airflow_chaos.results import Finding

_LINES_IN_A_FINDING = 40


def with_log(folder: Path, finding: Finding) -> Finding:
    """`folder` is the scenario's own."""
    if finding.task is None or finding.try_number is None:
        return finding
    log = folder / "logs" / f"{finding.task.replace('/', '.')}.try-{finding.try_number}.log"
    if not log.exists():
        return finding
    end = "\n".join(log.read_text(encoding="utf-8").splitlines()[-_LINES_IN_A_FINDING:])
    return finding.model_copy(update={"log": end[-6000:]})

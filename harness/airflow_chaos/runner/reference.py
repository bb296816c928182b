"""What a DAG does with no faults, learned from two clean runs."""

from airflow_chaos.frozen import Frozen
from airflow_chaos.history import AnyEvent, CleanRun
from airflow_chaos.outputs.files import FileBaseline
from airflow_chaos.warehouse.baseline import Baseline


class Reference(Frozen):
    clean: CleanRun
    events: tuple[AnyEvent, ...]  # of the first clean run, from which `explore` finds its cuts
    tables: Baseline | None = None  # None if the clean runs did not finish
    files: FileBaseline | None = None
    longest_silence: float = 0
    serial_reason: str | None = None

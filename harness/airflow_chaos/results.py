"""`results.json`: all that a report needs."""

from datetime import datetime
from typing import Literal

from airflow_chaos.dagspec import Interval
from airflow_chaos.evidence import FileComparison, TableComparison
from airflow_chaos.frozen import Frozen
from airflow_chaos.scenario.model import Expect

Verdict = Literal["pass", "fail", "caught", "inconclusive", "skipped"]
_ON_THE_WAY = ("none", "scheduled", "queued")


class Finding(Frozen):
    code: str
    task: str | None = None
    message: str  # whole sentences, in plain words
    subject: str | None = None  # the table, file or request; with code and task, it identifies a defect
    statement: str | None = None  # the SQL or request to blame
    repair: str | None = None
    table: TableComparison | None = None
    file: FileComparison | None = None
    try_number: int | None = None  # the try whose log explains it
    log: str | None = None  # the end of that log


class Advice(Frozen):
    code: str
    task: str | None = None
    message: str


class TaskResult(Frozen):
    state: str
    tries: int
    waits_s: tuple[float, ...] = ()
    states: tuple[str, ...] = ()
    callbacks: dict[str, int] = {}

    def states_beside(self, named: tuple[str, ...] = ()) -> tuple[str, ...]:
        """The states to hold against a list. Those on the way to a try count only if it names them."""
        return tuple(state for state in self.states if state not in _ON_THE_WAY or state in named)


class Span(Frozen):
    """A stretch of scenario time that a task spent in one state. A final state has no length."""

    state: str
    try_number: int
    start: float
    end: float
    error: str = ""
    observed: bool = True  # False if it was rebuilt from Airflow's records


class FaultResult(Frozen):
    kind: str
    target: str
    description: str
    task: str | None = None  # where it landed, or was meant to
    point: str | None = None
    landed: float | None = None
    healed: float | None = None
    touched: bool = False
    statement: str = ""
    recent: tuple[str, ...] = ()
    note: str = ""


class Timeline(Frozen):
    tasks: dict[str, tuple[Span, ...]] = {}  # by Try.label, upstream first
    skips: tuple[tuple[float, float], ...] = ()  # start, end
    settled: float | None = None  # after this, the harness cleared the failed tasks


class Content(Frozen):
    """What a clean run left in one table or file."""

    rows: int | None = None  # None for a file that is compared by its bytes
    columns: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # columns whose values are left out of the digest, wholly or in part
    digest: str | None = None  # None if two clean runs disagreed


class CleanSummary(Frozen):
    """What the scenario's DAG did with no faults."""

    state: str
    tasks: dict[str, str] = {}  # Try.label: final state
    output: dict[str, Content] = {}  # by table or path


class ScenarioResult(Frozen):
    name: str
    dag: str
    verdict: Verdict
    run_state: str | None = None
    wall_s: float = 0
    scenario_s: float = 0
    recovery_s: float | None = None  # from the last healing to the end of a green run
    tasks: dict[str, TaskResult] = {}  # by Try.label
    findings: tuple[Finding, ...] = ()
    reasons: tuple[str, ...] = ()  # why it is inconclusive or skipped, or why a known failure is not `caught`
    advice: tuple[Advice, ...] = ()
    faults: tuple[FaultResult, ...] = ()
    expect: Expect = Expect()
    known_failure: tuple[str, ...] = ()
    ignored_columns: dict[str, dict[str, str]] = {}  # table: column: why
    timeline: Timeline = Timeline()
    replay: str | None = None  # a shell command
    folder: str | None = None  # of its history and logs, relative to results.json
    interval: Interval | None = None
    clean: CleanSummary | None = None
    extra_checks: tuple[str, ...] = ()  # the names of the user's own checks that judged it


class Imports(Frozen):
    """What came of parsing every DAG file."""

    dags: dict[str, str] = {}  # id: file
    errors: dict[str, str] = {}  # file: error


class Cuts(Frozen):
    found: int
    tried: int


class Results(Frozen):
    format: int = 1
    airflow_version: str
    proxy: Literal["toxiproxy", "built-in"]
    harness_version: str = ""
    postgres_version: str = ""
    command: str = "run"
    started_at: datetime | None = None
    wall_s: float = 0
    real_time: bool = False
    shard: str | None = None  # "I/N"
    interrupted: bool = False
    notices: tuple[str, ...] = ()
    settings: dict[str, str] = {}  # every Airflow setting that the harness changed
    cuts: dict[str, Cuts] = {}  # by DAG, under `explore`
    imports: Imports | None = None  # under `compare`; other commands may parse only some files
    scenarios: tuple[ScenarioResult, ...] = ()

    @property
    def exit_code(self) -> int:
        verdicts = {scenario.verdict for scenario in self.scenarios}
        return 1 if "fail" in verdicts else 3 if "inconclusive" in verdicts else 0

"""Builds hand-sized histories, in the order in which the runner records them."""

from datetime import UTC, datetime

from airflow_chaos import history as h
from airflow_chaos.checks.verdict import judge
from airflow_chaos.dagspec import DagSpec, TaskSpec
from airflow_chaos.evidence import TableComparison
from airflow_chaos.scenario.model import Scenario

DATE = datetime(2026, 3, 2, tzinfo=UTC)
INSERT = "INSERT INTO orders SELECT * FROM staged"
DROP = {"kind": "drop", "target": "warehouse"}
KILL = {"kind": "kill", "target": "task"}
CLEAR = {"kind": "clear", "target": "run"}
OVERLAP = {"kind": "overlap", "target": "run"}


def try_(name="load", number=1):
    """From a label, such as `overlap/load[2]`."""
    run, _, task = name.rpartition("/")
    task, _, index = task.rstrip("]").partition("[")
    return h.Try(run=run or h.MAIN, task=task, map_index=int(index or -1), number=number)


def table(name="orders", clean_rows=100, **counts):
    rows = clean_rows + counts.get("duplicated", 0) - counts.get("missing", 0)
    return TableComparison(table=name, rows=rows, clean_rows=clean_rows, **counts)


def codes(result):
    return [finding.code for finding in result.findings]


class Script:
    """A DAG `etl`, by default of one task `load` with two retries, that succeeded in its clean run."""

    def __init__(self, tasks=None, *, faults=(), clean=(), dag=(), other_dags=(), start=(), **scenario):
        specs = {name: TaskSpec(**spec) for name, spec in (tasks or {"load": {"retries": 2}}).items()}
        self.dag = DagSpec(id="etl", tasks=specs, **dict(dag))
        self.history = h.History()
        self.t, self.wall = 0.0, 1_000_000.0
        reference = {"state": "success", "tasks": dict.fromkeys(specs, "success")}
        self.add(
            h.Started(
                scenario=Scenario(name="scenario", dag="etl", faults=faults, **scenario),
                dags={each.id: each for each in (self.dag, *other_dags)},
                clean=None if clean is None else h.CleanRun(**reference | dict(clean)),
                **dict(start),
            )
        )
        self.create_run()

    def add(self, *events):
        for event in events:
            self.history.append(event.model_copy(update={"t": self.t, "wall": self.wall}))
            self.sleep(0.001)
        return self

    def sleep(self, seconds):
        self.t += seconds
        self.wall += seconds
        return self

    def skip(self, seconds):
        self.add(h.Skipped(seconds=seconds))
        self.t += seconds
        return self

    def create_run(self, run=h.MAIN, role="main", dag="etl"):
        created = h.RunCreated(run=run, role=role, dag=dag, run_id=run, stored_date=DATE)
        return self.add(created, h.RunState(run=run, state="running"))

    def states(self, name, number, *states):
        return self.add(*(h.TaskState(of=try_(name, number), state=state) for state in states))

    def begin(self, name="load", number=1):
        self.states(name, number, "scheduled", "queued", "running")
        self.current = try_(name, number)
        return self.add(h.CodeStarted(of=self.current))

    def contact(self, target="warehouse"):
        return self.add(h.Contacted(of=self.current, target=target))

    def commit(self, *statements, count=1):
        return self.contact().add(h.Committed(of=self.current, statements=statements or (INSERT,), count=count))

    def land(self, fault=0, point=None, statement=""):
        landing = h.FaultLanded(fault=fault, on=self.current, point=point, statement=statement)
        return self.add(landing, h.FaultTouched(fault=fault, of=self.current))

    def heal(self, fault=0):
        return self.add(h.FaultHealed(fault=fault))

    def end(self, state, outcome="raised", **details):
        ended = h.CodeEnded(of=self.current, outcome=outcome, **details)
        return self.add(ended, h.TaskState(of=self.current, state=state))

    def succeed(self):
        return self.end("success", "returned")

    def fail(self, error="OperationalError: connection lost", **details):
        return self.end("failed", error=error, **details)

    def retry(self, error="OperationalError: connection lost", wait=300, waited=None, **plan):
        """The current try fails, and the clock skips the wait."""
        self.end("up_for_retry", error=error)
        self.add(h.RetryPlanned(of=self.current, wait=wait, since=self.wall, **plan))
        return self.skip(wait if waited is None else waited)

    def ok(self, name="load", number=1):
        return self.begin(name, number).succeed()

    def clear(self, by="harness", **numbers):
        """Takes each task's last try number."""
        if by == "fault":
            self.add(h.FaultLanded(fault=0), h.FaultTouched(fault=0))
        self.add(h.Cleared(tasks=self.dag.cleared_with(numbers), by=by))
        for name, number in numbers.items():
            self.states(name, number, "none")
        return self.add(h.RunState(state="running"))

    def settle(self, state="success", tables=()):
        return self.add(h.RunState(state=state), h.Settled(tables=tables))

    def finish(self, state="success", **compared):
        self.add(h.RunState(state=state)) if self.history.first(h.Settled) else self.settle(state)
        return self.add(h.Compared(**compared), h.Finished())

    def stall(self):
        return self.add(h.Stalled(seconds=60), h.Settled(), h.Finished())

    def judge(self, state="success", **compared):
        return judge(self.finish(state, **compared).history)


def lost_reply(*statements, count=1, **options):
    """Try 1 of `load` commits and never hears so, and try 2 commits the same."""
    script = Script(**{"faults": [DROP]} | options)
    script.begin().commit(*statements, count=count).land(point="after_commit").retry().heal()
    return script.begin(number=2).commit(*statements, count=count).succeed()

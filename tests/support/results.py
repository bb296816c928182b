"""Made-up results, for testing the reports without running Airflow."""

from datetime import UTC, datetime, timedelta

from airflow_chaos.evidence import FileComparison, Sample, TableComparison
from airflow_chaos.results import (
    Advice,
    Cuts,
    FaultResult,
    Finding,
    Results,
    ScenarioResult,
    Span,
    TaskResult,
    Timeline,
)
from airflow_chaos.scenario.model import Expect, TaskExpectation, Wait

INSERT = "INSERT INTO orders (order_id, customer, total)\nSELECT order_id, customer, total FROM staged_orders"
ERROR = "OperationalError: server closed the connection unexpectedly"
HOSTILE = (
    '<img src=x onerror="window.hit=1"></pre></script>[red]x[/b] \x1b[2J\x00\x9b ]]> '
    "``` `<img src=y>` | *a* [l](http://x)\n# h"
)


def one_try(number, start, outcome, seconds=0.2, wait=0.0):
    running, end = start + 0.1, start + 0.1 + seconds
    return (
        Span(state="scheduled", try_number=number, start=start, end=start + 0.02),
        Span(state="queued", try_number=number, start=start + 0.02, end=running),
        Span(state="running", try_number=number, start=running, end=end, error="" if outcome == "success" else ERROR),
        Span(state=outcome, try_number=number, start=end, end=end + wait),
    )


def passed(name="an upsert survives a lost commit reply", dag="orders_upsert", **changes):
    """extract >> transform >> load, where load is cut, waits five minutes and succeeds."""
    spans = {
        "extract": one_try(1, 0, "success"),
        "transform": one_try(1, 0.4, "success"),
        "load": one_try(1, 0.8, "up_for_retry", wait=300) + one_try(2, 301.1, "success"),
    }
    fault = FaultResult(
        kind="drop",
        target="warehouse",
        description="drop warehouse for 1m at after_commit of load",
        task="load",
        point="after_commit",
        landed=1.05,
        healed=61.05,
        touched=True,
        statement=INSERT,
        recent=("BEGIN", INSERT, "COMMIT"),
    )
    fields = {
        "name": name,
        "dag": dag,
        "verdict": "pass",
        "run_state": "success",
        "wall_s": 1.6,
        "scenario_s": 301.4,
        "recovery_s": 240.3,
        "tasks": {task: _task_result(own) for task, own in spans.items()},
        "faults": (fault,),
        "expect": Expect(tasks={"load": TaskExpectation(tries=2, waits=(Wait(low=300, high=300),))}),
        "ignored_columns": {"orders": {"loaded_at": "a time within the run"}},
        "timeline": Timeline(tasks=spans, skips=((1.2, 61.05), (61.1, 301.05))),
        "replay": f"airflow-chaos run scenarios/{dag}.yaml",
        "folder": f"scenarios/{dag}",
    }
    return ScenarioResult(**fields | changes)


def _task_result(spans):
    waits = tuple(span.end - span.start for span in spans if span.state == "up_for_retry")
    states = tuple(span.state for span in spans)
    return TaskResult(state=states[-1], tries=spans[-1].try_number, waits_s=waits, states=states)


def duplicate_rows(**changes):
    samples = tuple(Sample(row=(str(n), f"customer {n}", None), count=2, clean_count=1) for n in range(1, 6))
    table = TableComparison(
        table="orders",
        columns=("order_id", "customer", "total"),
        rows=200,
        clean_rows=100,
        duplicated=100,
        duplicated_samples=samples,
    )
    fields = {
        "code": "duplicate-rows",
        "task": "load",
        "subject": "orders",
        "message": "load committed, lost the reply, and inserted the same 100 rows again on try 2.",
        "statement": INSERT,
        "repair": "Give the table a key and use INSERT ... ON CONFLICT DO UPDATE.",
        "table": table,
        "try_number": 1,
        "log": f'Traceback (most recent call last):\n  File "dags/orders.py", line 31, in load\n{ERROR}',
    }
    return Finding(**fields | changes)


def failed(name="a plain insert survives a lost commit reply", dag="orders_insert", **changes):
    return passed(name, dag, **{"verdict": "fail", "findings": (duplicate_rows(),)} | changes)


def caught(name="a plain insert doubles its rows", dag="orders_insert", **changes):
    return failed(name, dag, **{"verdict": "caught", "known_failure": ("duplicate-rows",)} | changes)


def inconclusive(name="a drop during COPY", dag="events_copy"):
    fault = FaultResult(kind="drop", target="warehouse", description="drop at mid_copy", task="load", point="mid_copy")
    reasons = ("The fault never landed: load sent no COPY, so nothing was tested.",)
    return passed(name, dag, verdict="inconclusive", reasons=reasons, faults=(fault,))


def recovered():
    """A run that failed, and that the harness then cleared."""
    spans = {
        "count": one_try(1, 0, "failed") + one_try(2, 61, "success"),
        "publish": (Span(state="upstream_failed", try_number=0, start=0.5, end=0.5), *one_try(1, 61.4, "success")),
    }
    changed = Sample(row=("2026-03-02", "200"), clean_row=("2026-03-02", "100"))
    table = TableComparison(
        table="totals.csv", columns=("day", "n"), rows=1, clean_rows=1, changed=1, changed_samples=(changed,)
    )
    file = FileComparison(path="exports/totals.csv", status="changed", bytes=21, clean_bytes=21, rows=table)
    finding = Finding(code="changed-files", task="count", subject=file.path, message="n was counted twice.", file=file)
    fault = FaultResult(
        kind="kill", target="task", description="kill task at end", task="count", point="end", landed=0.29, healed=60
    )
    return failed(
        "a counter survives a kill",
        "daily_totals",
        run_state="failed",
        recovery_s=None,
        scenario_s=61.7,
        findings=(finding,),
        faults=(fault,),
        expect=Expect(run="any"),
        advice=(Advice(code="no-retries", task="count", message="count crosses the network with no retries."),),
        tasks={"count": TaskResult(state="failed", tries=1), "publish": TaskResult(state="upstream_failed", tries=0)},
        timeline=Timeline(tasks=spans, skips=((0.6, 60),), settled=60.5),
    )


def wide(tasks=500, **changes):
    """A failure in a DAG of many tasks, where the one that matters comes last."""
    base = failed(**changes)
    spans = {f"step_{n}": one_try(1, n / tasks / 2, "success") for n in range(tasks - 1)}
    spans["load"] = base.timeline.tasks["load"]
    timeline = base.timeline.model_copy(update={"tasks": spans})
    return base.model_copy(update={"timeline": timeline, "tasks": {t: _task_result(s) for t, s in spans.items()}})


def hostile():
    """Markup and control characters in everything that a user can name or store."""
    text = HOSTILE
    sample = Sample(row=(text,), count=2)
    table = TableComparison(table=text, columns=(text,), duplicated=1, duplicated_samples=(sample,))
    finding = Finding(
        code=text, task=text, subject=text, message=text, statement=text, repair=text, log=text, table=table
    )
    fault = FaultResult(
        kind=text, target=text, description=text, task=text, point=text, landed=0.1, statement=text, note=text
    )
    scenario = failed(
        text,
        text,
        run_state=text,
        findings=(finding,),
        faults=(fault,),
        reasons=(text,),
        advice=(Advice(code=text, message=text),),
        tasks={text: TaskResult(state=text, tries=1)},
        expect=Expect(tasks={text: TaskExpectation(tries=1)}),
        timeline=Timeline(tasks={text: (Span(state=text, try_number=1, start=0, end=1, error=text),)}),
        ignored_columns={text: {text: text}},
        replay=text,
        folder="javascript:window.hit=1",
    )
    return run_of(scenario, notices=(text,), settings={text: text}, cuts={text: Cuts(found=1, tried=1)})


def run_of(*scenarios, night=0, **changes):
    fields = {
        "airflow_version": "3.4.1",
        "proxy": "toxiproxy",
        "harness_version": "0.1.0",
        "postgres_version": "15.8",
        "started_at": datetime(2026, 3, 2, 2, tzinfo=UTC) + timedelta(days=night),
        "wall_s": 24.2,
        "settings": {"scheduler.use_job_schedule": "False"},
        "scenarios": scenarios,
    }
    return Results(**fields | changes)


def mixed(**changes):
    skipped = ScenarioResult(name="healthcheck", dag="healthcheck", verdict="skipped", reasons=("It writes nothing.",))
    return run_of(
        passed(),
        recovered(),
        failed(),
        failed("a plain insert survives a clear"),
        inconclusive(),
        caught(dag="orders_legacy"),
        skipped,
        **{"cuts": {"orders_insert": Cuts(found=40, tried=12)}} | changes,
    )

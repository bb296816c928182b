import asyncio
from types import SimpleNamespace

from support.histories import DROP, Script, codes, table, try_

from airflow_chaos import history as h
from airflow_chaos.dagspec import DagSpec, TaskSpec
from airflow_chaos.explore.cuts import Cut, find_cuts
from airflow_chaos.explore.findings import Suspicion, confirm
from airflow_chaos.explore.footprints import footprints
from airflow_chaos.results import Finding, ScenarioResult
from airflow_chaos.runner.reference import Reference
from airflow_chaos.scenario.model import Fault, Scenario


def commit(statement, task="load", **details):
    return h.Committed(of=try_(task), statements=(statement,), **details)


def sampled(*events, services=()):
    family = {"etl": DagSpec(id="etl", tasks={"load": TaskSpec()})}
    return [cut.fault for cut in find_cuts("etl", family, footprints(events), services) if cut.sampled]


def test_alternating_commits_are_sampled_by_shape():
    events = [
        commit(sql) for n in range(10) for sql in (f"INSERT INTO t VALUES {'(1),' * n}(2)", f"UPDATE mark SET n = {n}")
    ]
    cuts = [fault.at.nth for fault in sampled(*events) if fault.at and fault.at.point == "after_commit"]
    assert cuts == [1, 2, 11, 12, 19, 20]


def test_later_connections_are_cut_too():
    faults = sampled(h.Contacted(of=try_(), target="warehouse"), *[h.Connected(of=try_())] * 9)
    assert [(fault.at.point, fault.at.nth) for fault in faults if fault.at] == [("connect", n) for n in (1, 5, 9)]


def test_mapped_instances_are_sampled_among_those_that_write():
    idle = h.CodeEnded(of=try_("load[0]"), outcome="returned")
    faults = sampled(idle, *(commit("INSERT", f"load[{index}]") for index in range(9, 0, -1)))
    assert {fault.at.map_index for fault in faults if fault.at} == {1, 5, 9}


def test_files_and_requests_are_cut_but_not_callbacks_reads_or_real_hosts():
    request = {"of": try_(), "service": "billing", "path": "/invoices"}
    faults = sampled(
        h.Contacted(of=try_(), target="api.example.com:443"),
        h.Requested(method="GET", **request),
        h.Requested(method="POST", took_effect=True, **request),
        h.FileWritten(of=try_(), path="exports/a.csv"),
        h.CodeEnded(of=try_(), outcome="returned"),
        h.CallbackRan(of=try_(), kind="success"),
        commit("INSERT INTO audit"),
        services=["billing"],
    )
    assert [fault.describe() for fault in faults] == [
        "drop billing at after_request of load",
        "drop billing at before_request of load",
        "kill task at mid_write of load",
        "kill task at end of load",
        "clear task load",
        "clear run",
    ]


def test_a_saved_cut_moves_to_the_nearest_point_that_a_repair_leaves():
    events = (commit("INSERT", count=2), h.CodeEnded(of=try_(), outcome="returned"))
    reference = Reference(clean=h.CleanRun(state="success"), events=events)

    def fitted(kind, target, **at):
        return reference.fit(Fault(kind=kind, target=target, at={"or_nearest": True, "task": "load"} | at)).describe()

    assert "after_commit #2 of load" in fitted("drop", "warehouse", point="after_commit", nth=7, task="load[3]")
    assert "before_commit of load" in fitted("drop", "warehouse", point="mid_copy")
    assert "end of load" in fitted("kill", "task", point="mid_write")
    assert "#7" in fitted("drop", "warehouse", point="after_commit", nth=7, or_nearest=False)


def confirmed(tmp_path, at_first, alone):
    """Each letter is a cut that showed duplicates in the table of that name; `-` showed nothing."""

    def result(subject):
        findings = [Finding(code="duplicate-rows", subject=subject, message="")] * (subject != "-")
        return ScenarioResult(name="cut", dag="etl", verdict="fail" if findings else "pass", findings=findings)

    async def attempt(scenario, explored, alone):
        assert alone
        return next(reruns)

    reruns, reported, fault = map(result, alone), [], Fault(kind="clear", target="run")
    session = SimpleNamespace(
        attempt=attempt,
        report=lambda place, it, replay: reported.append(it.verdict),
        options=SimpleNamespace(replay=str),
        out=SimpleNamespace(path=tmp_path, unique=lambda name: str(len(reported))),
    )
    scenario = Scenario(name="cut", dag="etl", faults=[fault])
    suspicions = [Suspicion(Cut("clear", "run"), scenario, result(it), place, "") for place, it in enumerate(at_first)]
    asyncio.run(confirm(session, suspicions, frozenset()))
    return reported, len(list(tmp_path.glob("findings/*.yaml")))


def test_each_defect_is_confirmed_and_saved_once(tmp_path):
    assert confirmed(tmp_path, at_first="aab", alone="ab") == (["fail"] * 3, 2)


def test_what_does_not_recur_alone_is_neither_a_finding_nor_a_pass(tmp_path):
    assert confirmed(tmp_path, at_first="aab", alone="-ac") == (["inconclusive", "fail", "inconclusive"], 1)


def stopped(fail_fast):
    script = Script({"load": {}, "other": {"retries": 2}}, faults=[DROP], dag={"fail_fast": fail_fast})
    script.begin("other").begin().contact().land().states("other", 1, "failed").fail().heal().settle("failed")
    return set(codes(script.clear(load=1, other=1).ok(number=2).ok("other", 2).judge()))


def test_a_task_that_fail_fast_stops_is_not_to_blame():
    assert stopped(fail_fast=False) - stopped(fail_fast=True) == {"try-count", "poisoned-retry"}


def test_fail_fast_takes_the_retries_of_a_task_that_raised_but_does_not_excuse_its_error():
    script = Script({"load": {}, "other": {"retries": 2}}, faults=[DROP], dag={"fail_fast": True})
    script.begin("other").add(h.CodeEnded(of=try_("other"), outcome="raised", error="KeyError: 1"))
    script.begin().contact().land().states("other", 1, "failed").fail().heal().settle("failed")
    found = codes(script.clear(load=1, other=1).ok(number=2).ok("other", 2).judge())
    assert ("poisoned-retry" in found, "try-count" in found) == (True, False)


def test_rows_that_only_report_a_failure_are_no_duplicates():
    def judged(kind):
        script = Script(faults=[DROP]).begin().contact().land().end("up_for_retry")
        script.add(h.CallbackRan(of=try_(), kind=kind), commit("INSERT INTO notes VALUES (1)")).heal()
        return codes(script.ok(number=2).judge(tables=[table("notes", clean_rows=0, duplicated=1)]))

    assert "duplicate-rows" not in judged("retry")
    assert "duplicate-rows" in judged("success")


def test_a_saved_finding_does_not_pass_on_a_dag_that_always_fails():
    def verdict(*tags):
        clean = {"state": "failed", "tasks": {"load": "failed"}}
        script = Script({"load": {}}, faults=[DROP], clean=clean, expect={"run": "any"}, tags=tags)
        return script.begin().commit().land().fail().heal().judge("failed").verdict

    assert (verdict(), verdict("explored")) == ("pass", "inconclusive")


def test_nor_on_a_dag_that_writes_nothing():
    def verdict(*tags):
        script = Script(faults=[DROP], tags=tags).begin().contact().land().retry().heal()
        return script.ok(number=2).judge().verdict

    assert (verdict(), verdict("explored")) == ("pass", "inconclusive")

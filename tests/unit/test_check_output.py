"""Rows, files, requests and XCom."""

import pytest
from support.histories import CLEAR, DROP, INSERT, KILL, OVERLAP, Script, codes, lost_reply, table, try_

from airflow_chaos import history as h
from airflow_chaos.checks import repairs
from airflow_chaos.evidence import FileComparison, Sample

PIPELINE = {"extract": {}, "load": {"upstream": ["extract"], "retries": 2}}


def test_equal_rows_pass():
    assert lost_reply().judge(tables=[table()]).verdict == "pass"


def test_doubled_rows_are_told_as_a_story():
    (finding,) = lost_reply().judge(tables=[table(duplicated=100)]).findings
    assert (finding.code, finding.task, finding.subject, finding.statement) == (
        "duplicate-rows",
        "load",
        "orders",
        INSERT,
    )
    assert finding.message == (
        "The run was green, but `orders` holds 200 rows where a clean run leaves 100. "
        f"Try 1 of `load` committed `{INSERT}`, the reply was lost, and try 2 did it again."
    )


@pytest.mark.parametrize(
    ("statements", "commits", "repair"),
    [
        ([INSERT], 1, repairs.PLAIN_INSERT),
        (["INSERT INTO orders (a) VALUES (1)", "INSERT INTO orders (b) VALUES (1)"], 1, repairs.PLAIN_INSERT),
        (["CREATE TABLE IF NOT EXISTS orders (a int)", 'COPY public."orders" FROM STDIN'], 1, repairs.PLAIN_COPY),
        ([INSERT], 5, repairs.BATCHES),
        (["UPDATE orders SET n = n + 1"], 1, repairs.INCREMENT),
        (["UPDATE orders SET n = coalesce(n, 0) + 1"], 1, repairs.INCREMENT),
        ([f"{INSERT} ON CONFLICT (id) DO UPDATE SET n = orders.n + excluded.n"], 1, repairs.INCREMENT),
        (["UPDATE orders SET n = staged.n, m = 1 + 1 FROM staged"], 1, repairs.REPEATED_WRITE),
        (["SELECT load_orders()"], 1, repairs.REPEATED_WRITE),
        (["UPDATE orders SET valid_to = now()", INSERT], 1, repairs.VERSIONS),
    ],
)
def test_the_repair_fits_the_statement(statements, commits, repair):
    (finding,) = lost_reply(*statements, count=commits).judge(tables=[table(duplicated=1)]).findings
    assert (finding.task, finding.repair) == ("load", repair)


@pytest.mark.parametrize(("cut", "told"), [(INSERT, "the reply was"), ("DELETE FROM staged", "to another commit was")])
def test_the_story_says_whose_reply_was_lost(cut, told):
    script = Script(faults=[DROP]).begin().commit().commit(cut).land(point="after_commit", statement=cut).retry().heal()
    (finding,) = script.begin(number=2).commit().succeed().judge(tables=[table(duplicated=100)]).findings
    assert told in finding.message


def test_changed_rows_quote_a_value():
    sample = Sample(row=("eu", "2"), clean_row=("eu", "1"))
    changed = table(changed=1, columns=("region", "n"), changed_samples=(sample,))
    (finding,) = lost_reply("UPDATE orders SET n = n + 1").judge(tables=[changed]).findings
    assert finding.code == "changed-rows"
    assert "`n` is `2` instead of `1`" in finding.message


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        (table(clean_rows=0, shape="absent"), ["changed-rows"]),
        (table(missing=100, shape="absent"), ["missing-rows"]),
        (table(shape="it has the extra column note"), ["changed-rows"]),
        (table(duplicated=2, missing=2, changed=1), ["duplicate-rows", "missing-rows", "changed-rows"]),
    ],
)
def test_every_difference_has_a_code(comparison, expected):
    assert codes(lost_reply().judge(tables=[comparison])) == expected


def test_the_writer_is_blamed_and_not_the_task_that_was_cleared():
    script = Script(PIPELINE, faults=[CLEAR])
    for number in (1, 2):
        script.begin("extract", number).commit("INSERT INTO raw.orders SELECT * FROM orders").succeed()
        script.begin("load", number).commit().succeed()
        if number == 1:
            script.clear("fault", extract=1, load=1)
    (finding,) = script.judge(tables=[table(duplicated=100)]).findings
    assert finding.task == "load"
    assert "the task was cleared, and try 2 did it again" in finding.message


def test_a_table_made_from_a_doubled_one_points_upstream():
    script = lost_reply(tasks={"load": {"retries": 1}, "report": {"upstream": ["load"]}})
    script.begin("report").commit("INSERT INTO totals SELECT count(*) FROM orders").succeed()
    (finding,) = script.judge(tables=[table("totals", changed=1)]).findings
    assert (finding.task, finding.repair) == ("report", repairs.INHERITED)


def test_a_swallowed_error_loses_rows():
    script = Script(PIPELINE, faults=[DROP]).begin("extract").contact().land().heal().succeed()
    (finding,) = script.begin("load").commit().succeed().judge(tables=[table(missing=40)]).findings
    assert (finding.code, finding.task, finding.repair) == ("missing-rows", "extract", repairs.SWALLOWED)
    assert "holds 60 rows where a clean run leaves 100" in finding.message


@pytest.mark.parametrize(
    ("statement", "repair"), [("UPDATE marks SET seen = 100", repairs.WATERMARK), (INSERT, repairs.PARTIAL_LOAD)]
)
def test_a_retry_that_trusts_an_earlier_commit_loses_rows(statement, repair):
    script = Script(faults=[DROP]).begin().commit(statement).land().retry().heal().ok(number=2)
    (finding,) = script.judge(tables=[table(missing=50)]).findings
    assert (finding.task, finding.statement, finding.repair) == ("load", statement, repair)


def test_overlapping_runs_double_rows():
    script = Script(faults=[OVERLAP]).begin().land().commit().succeed().create_run("overlap", "overlap")
    (finding,) = script.begin("overlap/load").commit().succeed().judge(tables=[table(duplicated=100)]).findings
    assert (finding.task, finding.repair) == ("load", repairs.OVERLAP)
    assert "so did `overlap/load`" in finding.message


def called_back(script, kind, statement):
    return script.add(h.CallbackRan(of=script.current, kind=kind)).commit(statement)


@pytest.mark.parametrize(("name", "expected"), [("etl_log", []), ("order_history", ["duplicate-rows"])])
def test_a_success_callback_may_write_a_log_again(name, expected):
    script, note = Script(faults=[CLEAR]), f"INSERT INTO {name} VALUES ('ok')"
    called_back(script.ok(), "success", note).clear("fault", load=1)
    called_back(script.ok(number=2), "success", note)
    assert codes(script.judge(tables=[table(name, 1, duplicated=1)])) == expected


@pytest.mark.parametrize(("again", "expected"), [(False, []), (True, ["duplicate-rows"])])
def test_a_try_may_record_its_error_before_it_raises(again, expected):
    note = "INSERT INTO load_errors VALUES ('lost')"
    script = Script(faults=[DROP]).begin().land().heal().commit(note).retry().begin(number=2)
    script.commit(note if again else INSERT).succeed()
    assert codes(script.judge(tables=[table("load_errors", 0, duplicated=1)])) == expected


@pytest.mark.parametrize(
    ("alarm", "extra", "expected"),
    [("", 1, []), ("", 2, ["duplicate-rows"]), (" ON CONFLICT DO NOTHING", 1, ["duplicate-rows"])],
)
def test_an_alarm_accounts_only_for_its_own_row_in_a_table_that_tasks_write(alarm, extra, expected):
    note = "INSERT INTO runs VALUES ('x')"
    script = Script({"load": {"retries": 1, "callbacks": {"retry": 1}}}, faults=[DROP]).begin().land().heal().retry()
    called_back(script, "retry", note + alarm).begin(number=2).commit(note).succeed()
    assert codes(script.judge(tables=[table("runs", 1, duplicated=extra)])) == expected


STAGED = {"load": {}, "next": {"upstream": ["load"]}}
EXPLORING = {"start": {"explored": True}, "tags": ["explored"], "expect": {"run": "any"}}


def test_what_a_poisoned_task_keeps_from_running_is_no_second_defect():
    script = Script(STAGED, faults=[DROP], **EXPLORING).begin().commit("COPY staged FROM STDIN").land().fail()
    script.states("next", 0, "upstream_failed").settle("failed").heal().clear(load=1, next=0)
    script.begin(number=2).fail("UniqueViolation: duplicate key\nCONTEXT:  COPY staged, line 2")
    script.states("next", 0, "upstream_failed")
    absent = FileComparison(path="out/a.csv", status="missing")
    result = script.judge("failed", tables=[table(missing=100), table("staged", missing=1)], files=[absent])
    found = {(finding.code, finding.subject): finding for finding in result.findings}
    assert found.keys() == {("poisoned-retry", None), ("missing-rows", "staged")}
    assert "same transaction as the COPY" in found["poisoned-retry", None].repair
    assert "red-run" not in [advice.code for advice in result.advice]


def test_a_swallowed_error_is_still_named_if_it_poisons_the_next_task():
    script = Script(STAGED, faults=[DROP], **EXPLORING).begin().contact().land().heal().succeed()
    result = script.begin("next").fail("ValueError: no rows").judge("failed", tables=[table(missing=100)])
    assert {(it.code, it.task) for it in result.findings} == {("missing-rows", "load"), ("poisoned-retry", "next")}


@pytest.mark.parametrize(
    ("statement", "error", "missing", "expected"),
    [
        (INSERT, "FileNotFoundError: a.csv", 0, []),
        (INSERT, "FileNotFoundError: a.csv", 100, ["missing-rows"]),
        (INSERT, "UniqueViolation: duplicate key", 0, ["poisoned-retry"]),
        ("DROP TABLE staged", "UndefinedTable: staged", 0, ["poisoned-retry"]),
    ],
)
def test_a_later_task_may_clean_up_the_input_of_one_that_is_cleared(statement, error, missing, expected):
    script = Script(STAGED, faults=[CLEAR], **EXPLORING).begin().commit(statement).succeed().ok("next")
    script.clear("fault", load=1, next=1).begin(number=2).fail(error).states("next", 1, "upstream_failed")
    result = script.judge("failed", tables=[table(missing=missing)])
    assert codes(result) == expected
    assert any("removes its input" in advice.message for advice in result.advice) == ("File" in error)


@pytest.mark.parametrize(("fault", "expected"), [(CLEAR | {"task": "load"}, []), (CLEAR, ["poisoned-retry"])])
def test_a_command_that_fails_after_a_clear_is_a_defect_if_the_whole_run_was_cleared(fault, expected):
    script = Script(STAGED, faults=[fault], **EXPLORING).ok().ok("next").clear("fault", load=1, next=1)
    script.begin(number=2).fail("AirflowException: Bash command failed.").states("next", 1, "upstream_failed")
    assert codes(script.judge("failed")) == expected


def killed_writer(*paths):
    script = Script(faults=[KILL]).begin().add(h.FileWritten(of=try_(), path=paths[0])).land().retry().heal()
    return script.begin(number=2).add(h.FileWritten(of=try_(number=2), path=paths[-1])).succeed()


def test_equal_files_and_leftovers_pass():
    files = [FileComparison(path="out/a.csv", status="same"), FileComparison(path="out/a.tmp", status="leftover")]
    result = killed_writer("out/a.csv").judge(files=files, abandoned_uploads=["s3://b/k"])
    assert result.verdict == "pass"
    assert {"leftover-file", "abandoned-upload"} <= {advice.code for advice in result.advice}


def test_rows_appended_to_a_file_are_a_changed_file():
    file = FileComparison(path="out/a.csv", status="changed", rows=table("out/a.csv", duplicated=100))
    (finding,) = killed_writer("out/a.csv").judge(files=[file]).findings
    assert (finding.code, finding.task, finding.repair) == ("changed-files", "load", repairs.APPEND)
    assert "200 rows where a clean run leaves 100" in finding.message


@pytest.mark.parametrize("status", ["changed", "missing"])
def test_a_file_that_differs(status):
    (finding,) = killed_writer("out/a").judge(files=[FileComparison(path="out/a", status=status)]).findings
    assert (finding.code, finding.task, finding.subject) == ("changed-files", "load", "out/a")


def test_extra_files_are_one_defect_of_their_folder():
    files = [FileComparison(path=f"out/{name}", status="extra") for name in ("f3a9", "77b0")]
    files[0] = files[0].model_copy(update={"rows": table(duplicated=100)})
    (finding,) = killed_writer("out/f3a9", "out/77b0").judge(files=files).findings
    assert "200 rows where a clean run leaves 100" in finding.message
    assert (finding.task, finding.subject, finding.repair) == ("load", "out/", repairs.UNSTABLE_NAME)


@pytest.mark.parametrize("status", ["changed", "extra", "missing"])
def test_a_file_that_differs_between_clean_runs_is_no_finding(status):
    file = FileComparison(path="out/a", status=status, doubt="two clean runs differ")
    assert killed_writer("out/a").judge(files=[file]).verdict == "inconclusive"


def test_a_half_written_file():
    script = killed_writer("out/a").add(h.PartialFile(of=try_(), path="out/a", bytes=5, clean_bytes=10))
    assert codes(script.judge()) == ["partial-file"]


def post(path="/invoices", number=1, **details):
    details = {"took_effect": True} | details
    return h.Requested(of=try_(number=number), service="billing", method="POST", path=path, **details)


def sender(clean, first, second):
    script = Script(faults=[{"kind": "drop", "target": "billing"}], clean={"requests": clean})
    script.begin().add(*first).land(point="after_request").retry().heal()
    return script.begin(number=2).add(*(each.model_copy(update={"of": try_(number=2)}) for each in second)).succeed()


def test_a_request_that_takes_effect_twice():
    (finding,) = sender([post()], [post(body='{"id": 1}')], [post(body='{"id": 2}')]).judge().findings
    assert (finding.code, finding.subject) == ("repeated-side-effect", "billing POST /invoices")
    assert "took effect twice on `billing`, where a clean run makes it once" in finding.message
    assert "the reply was lost, and try 2 did it again" in finding.message


A, B = post(fingerprint="a"), post(fingerprint="b")


@pytest.mark.parametrize(
    ("clean", "first", "second", "expected"),
    [
        ([post()], [post()], [post(took_effect=False)], []),
        ([post(exempt=True)], [post(exempt=True)], [post(exempt=True)], []),
        ([A], [], [B], []),
        ([post("/jobs/f3a9/start")], [], [post("/jobs/77b0/start")], []),
        ([post("/jobs/f3a9/start")], [post("/jobs/1c/start")], [post("/jobs/77b0/start")], ["repeated-side-effect"]),
        ([A, B], [A], [A], ["repeated-side-effect"]),
        ([post("/u/1"), post("/u/2")], [post("/u/1")], [post("/u/1")], ["repeated-side-effect", "missing-side-effect"]),
        ([post()], [], [], ["missing-side-effect"]),
    ],
)
def test_requests_are_counted_by_route(clean, first, second, expected):
    assert codes(sender(clean, first, second).judge()) == expected


def test_a_run_that_stays_red_owes_no_request():
    script = Script(
        {"load": {}}, clean={"state": "failed", "tasks": {}, "requests": [post()]}, expect={"run": "failed"}
    )
    assert script.begin().fail().judge("failed").verdict == "pass"


@pytest.mark.parametrize(
    ("limit", "size", "found", "advised"),
    [
        (1000, 1001, ["oversized-xcom"], False),
        (10**6, 10**6, [], False),
        (None, 10**6, [], True),
        (None, 99, [], False),
    ],
)
def test_xcom(limit, size, found, advised):
    script = Script(start={"xcom_limit": limit}).begin().add(h.XComPushed(of=try_(), key="rows", bytes=size))
    result = script.succeed().judge()
    assert codes(result) == found
    assert ("large-xcom" in {advice.code for advice in result.advice}) == advised


ALERTING = {"load": {}, "alert": {"upstream": ["load"], "trigger_rule": "one_failed"}}


def alerted(event):
    """`load` fails, `alert` does this, and after the clear it is skipped, as in the clean run."""
    script = Script(ALERTING, faults=[DROP], expect={"run": "any"}, clean={"tasks": {"alert": "skipped"}})
    script.begin().land().fail().heal().begin("alert").add(event.model_copy(update={"of": try_("alert")})).succeed()
    return script.settle().clear(load=1, alert=1).ok(number=2).states("alert", 1, "skipped")


def test_a_task_that_runs_on_a_failure_may_send_a_request():
    assert alerted(post("/alerts")).judge().verdict == "pass"


@pytest.mark.parametrize(("extra", "expected"), [("out/FAILED", []), ("out/a.csv", ["changed-files"])])
def test_a_task_that_runs_on_a_failure_may_leave_its_own_file(extra, expected):
    script = alerted(h.FileWritten(of=try_(), path="out/FAILED"))
    assert codes(script.judge(files=[FileComparison(path=extra, status="extra")])) == expected


def test_a_fallback_that_the_clean_run_needs_too_may_not_double_its_rows():
    tasks = ALERTING | {"alert": ALERTING["alert"] | {"retries": 1}}
    script = Script(tasks, faults=[DROP], clean={"tasks": {"load": "failed", "alert": "success"}}).begin().fail()
    script.begin("alert").commit().land(point="after_commit").retry().heal().begin("alert", 2).commit().succeed()
    assert codes(script.judge(tables=[table(duplicated=100)])) == ["duplicate-rows"]

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_chaos.dagspec import DagSpec, TaskSpec
from airflow_chaos.errors import InputError
from airflow_chaos.scenario.loading import load_scenarios
from airflow_chaos.scenario.model import At, Fault, Wait
from airflow_chaos.scenario.project import Project
from airflow_chaos.scenario.references import check_references

PROJECT = Project(root="/", dags="/", services={"billing": {}, "lake": {"kind": "s3"}})
DAGS = {
    "etl": DagSpec(
        id="etl",
        tasks={"extract": TaskSpec(), "load": TaskSpec(mapped=True), "publishing.send": TaskSpec()},
        start_date=datetime(2025, 1, 1, tzinfo=UTC),
        end_date=datetime(2025, 12, 31, tzinfo=UTC),
    ),
    "child": DagSpec(id="child", tasks={"sum": TaskSpec()}),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        path = tmp_path / "my case.yaml"
        path.write_bytes(text.encode())
        return load_scenarios([path], PROJECT)[0]

    return load


def refusal(action, *arguments):
    with pytest.raises(InputError) as raised:
        action(*arguments)
    return str(raised.value)


def test_the_examples_in_the_manual_load(load):
    examples = re.findall(r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/scenarios.md").read_text(), re.S)
    first, second = (load(example).scenario for example in examples)
    assert first.faults == (
        Fault(kind="drop", target="warehouse", duration=60, at=At(task="load", point="after_commit")),
    )
    assert first.expect.tasks["load"].waits == (Wait(low=300, high=300),)
    assert second.name == "my case"
    assert second.faults[2] == Fault(kind="clear", target="run", task="transform")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("dorp: warehouse", "unknown kind of fault 'dorp'. Did you mean 'drop'?"),
        ("drop: warehose", "no target 'warehose'. Did you mean 'warehouse'?"),
        ("drop: biling", "Did you mean 'billing'?"),
        ("drop: scheduler", "`drop` has no target 'scheduler'"),
        ("kill: billing", "`kill` has no target 'billing'"),
        ("error: lake", "needs an HTTP service"),
        ("error: warehouse", "needs an HTTP service"),
        ("clear: load", "write `clear: {task: ID}`"),
        ("kill: {task: load}", "expected the name of a target"),
        ("kill: broker", "airflow.executor: celery"),
        ("hang: warehouse", "`for: 1m`"),
        ("pause: task", "`for: 1m`"),
        ("kill: task, for: 1m", "Remove `for`"),
        ("clear: run, for: 1m", "Remove `for`"),
        ("drop: warehouse, for: 0", "longer than 0s"),
        ("drop: warehouse, for: soon", "'soon' is not a duration"),
        ("drop: warehouse, duration: 1m", "Did you mean 'for'?"),
        ("drop: warehouse, delay: 1s", "a setting of `latency`"),
        ("drop: warehouse, kill: task", "cannot be both"),
        ("drop: warehouse, point: end", "It belongs under 'at'"),
        ("drop: warehouse, fro: ", "unknown key 'fro'"),
        ("error: billing, status: 200", "at least 400"),
        ("for: 1m", "has no kind"),
        ("kill: task, at: {point: after_comit}", "'after_comit'. Did you mean 'after_commit'?"),
        ("kill: task, at: {point: mid_write}", "no `outputs`"),
        ("kill: task, at: {statement: insert}", "no statement is seen at the point 'start'"),
        ("kill: task, at: {point: mid_copy, statement: '('}", "regular expression"),
        ("kill: task, at: {try: 0}", "at least 1"),
        ("kill: task, at: {task: 'load[1]', map_index: 2}", "contradicts"),
    ],
)
def test_a_bad_fault(load, fault, message):
    refused = refusal(load, f"dag: etl\nfaults:\n  - kill: task\n  - {{{fault}}}\n")
    assert refused.startswith("my case.yaml:4: faults[1]")
    assert message in refused


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("fault: []", 2, "unknown key 'fault'. Did you mean 'faults'?"),
        ("known_failure: [stuck, duplicate_rows]", 2, "Did you mean 'duplicate-rows'?"),
        ("logical_date: 2025-02-30", 2, "'2025-02-30'"),
        ("logical_date: 2999-01-01", 2, "in the future"),
        ("logical_date: 2025-01-01\nearlier_dates: 2025-01-02", 3, "before `logical_date`"),
        ("expect:\n  tasks:\n    state:\n      tires: 2", 5, "Did you mean 'tries'?"),
        ("expect:\n  tasks:\n    a:\n      states:\n        - running\n        - sucess", 7, "'success'?"),
        ("expect: {tasks: {a: {waits: [2m..1m]}}}", 2, "Write 1m..2m"),
        ("expect: {tasks: {a: {waits: [{a: b}]}}}", 2, "unknown key 'a'"),
        ("faults: {drop: warehouse}", 2, "expected a list"),
        ("name: a: b", 2, "not valid YAML"),
    ],
)
def test_a_bad_file(load, text, line, message):
    refused = refusal(load, f"dag: etl\n{text}\n")
    assert refused.startswith(f"my case.yaml:{line}: ")
    assert message in refused


def test_files_that_hold_no_scenario(load):
    assert "dag: this key is required" in refusal(load, "# nothing\n")
    assert "expected lines of `key: value`" in refusal(load, "- dag: etl")


def test_folders_are_read_in_order_and_each_file_once(tmp_path):
    for name in ("b.yml", "a/z.yaml", "chaos.yaml", ".hidden/c.yaml", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("dag: etl")
    assert [each.scenario.name for each in load_scenarios([tmp_path, tmp_path / "b.yml"], PROJECT)] == ["z", "b"]


def test_all_mistakes_of_all_files_come_at_once(tmp_path):
    for name, text in {"a": "dag: x", "b": "dag: x\nname: a", "c": "dag: x\nserial: 7\ntgas: []"}.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    missing, repeated, serial, key = refusal(load_scenarios, [tmp_path / "a.yml", tmp_path], PROJECT).splitlines()
    assert "does not exist. Did you mean 'a.yaml'?" in missing
    assert "b.yaml:2" in repeated and "a.yaml already has the name 'a'" in repeated
    assert "c.yaml:2" in serial and "c.yaml:3" in key


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("faults: [{kill: task, at: {task: laod}}]", "faults[0].at.task: unknown task 'laod'. Did you mean 'load'?"),
        ("faults: [{clear: {task: send}}]", "unknown task 'send'. Did you mean 'publishing.send'?"),
        ("faults: [{kill: task, at: {dag: chld}}]", "unknown DAG 'chld'. Did you mean 'child'?"),
        ("expect: {tasks: {child/load: }}", "unknown task 'load'. Choose from: sum."),
        ("expect: {tasks: {overlap/load: }}", "`overlap: run`"),
        ("expect: {tasks: {etl/load: }}", "own DAG"),
        ("expect: {tasks: {'extract[0]': }}", "not a mapped task"),
        ("logical_date: 2024-12-31", "before the start_date"),
        ("earlier_dates: [2026-01-01]", "after the end_date"),
    ],
)
def test_a_bad_reference(load, text, message):
    refused = refusal(check_references, load(f"dag: etl\n{text}"), DAGS)
    assert refused.startswith("my case.yaml:2: ")
    assert message in refused


def test_labels_are_checked_against_the_dag(load):
    rest = """
logical_date: 2025-01-01
faults: [{overlap: run}, {kill: task, at: {task: child/sum}}]
expect: {tasks: {'load[2]': , overlap/extract: , child/sum: }}
"""
    check_references(load(f"dag: etl{rest}"), DAGS)
    assert "unknown DAG 'elt'. Did you mean 'etl'?" in refusal(check_references, load(f"dag: elt{rest}"), DAGS)

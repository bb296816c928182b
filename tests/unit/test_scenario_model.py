from datetime import datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from airflow_chaos.scenario.durations import format_duration, parse_duration
from airflow_chaos.scenario.loading import load_scenarios
from airflow_chaos.scenario.model import At, Fault, Scenario
from airflow_chaos.scenario.project import Project
from airflow_chaos.scenario.schema import json_schema
from airflow_chaos.scenario.writing import to_yaml


@pytest.mark.parametrize(
    ("written", "seconds", "shown"),
    [
        ("300", 300, "5m"),
        ("5 Min", 300, "5m"),
        ("1h 30m", 5400, "1h30m"),
        ("200ms", 0.2, "0.2s"),
        (0, 0, "0s"),
        (59.9999, 59.9999, "1m"),
    ],
)
def test_durations(written, seconds, shown):
    assert parse_duration(written) == seconds
    assert format_duration(seconds) == shown


@pytest.mark.parametrize("written", ["", "-5s", "1h30", "5 months", "1:30", "1,5s", float("inf"), True])
def test_what_is_not_a_duration(written):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(written)


@pytest.mark.parametrize(
    ("fault", "description"),
    [
        (
            {"drop": "warehouse", "for": 60, "at": {"task": "load", "point": "after_commit"}},
            "drop warehouse for 1m at after_commit of load",
        ),
        (
            {"kill": "task", "at": {"task": "child/load[2]", "try": 2, "after": "5s"}},
            "kill task 5s after start of child/load[2] on try 2",
        ),
        ({"latency": "warehouse", "delay": 2, "for": 30}, "latency of 2s on warehouse for 30s"),
        ({"error": "billing", "status": 429}, "error 429 from billing"),
        ({"clear": {"task": "load"}}, "clear task load"),
    ],
)
def test_descriptions(fault, description):
    assert Fault.model_validate(fault).describe() == description


def test_the_rules_hold_in_python_too():
    with pytest.raises(ValidationError, match="never ends by itself"):
        Fault(kind="hang", target="warehouse")
    with pytest.raises(ValidationError, match="a setting of `error`"):
        Fault(kind="drop", target="warehouse", status=429)


def test_written_yaml_is_short():
    fault = Fault(kind="drop", target="warehouse", duration=60, at=At(task="load", point="after_commit", try_number=2))
    scenario = Scenario(name="cut", dag="etl", logical_date=datetime(2025, 3, 2), faults=[fault], known_failure="stuck")
    assert to_yaml(scenario) == (
        "name: cut\ndag: etl\nlogical_date: 2025-03-02\n"
        "faults:\n  - drop: warehouse\n    at: {task: load, try: 2, point: after_commit}\n    for: 1m\n"
        "known_failure: stuck\n"
    )


awkward = st.sampled_from(
    ["no", "Yes", "3.10", "007", "null", "~", "1e3", "2025-01-01", "a: b", "<<", "? a", "a?b", "="]
)
texts = awkward | st.text(max_size=8)
names = texts.filter(str.strip)
seconds = st.floats(0.0001, 1e6)
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
ats = st.builds(
    At,
    task=st.sampled_from([None, "1", "child/a[0]"]),
    after=seconds,
    point=st.just("mid_copy"),
    statement=st.sampled_from([None, r"^insert \w+, 'x' #"]),
)
faults = st.one_of(
    st.builds(Fault, kind=st.just("latency"), target=st.just("warehouse"), duration=seconds, delay=seconds, at=ats),
    st.builds(Fault, kind=st.just("clear"), target=st.just("run"), task=names, at=st.sampled_from([None, At()])),
)
waits = st.lists(seconds | st.just("30s..59s"), max_size=2)
scenarios = st.fixed_dictionaries(
    {"name": names, "dag": names},
    optional={
        "logical_date": st.datetimes(datetime(2000, 1, 1), datetime(2025, 1, 1)),
        "conf": st.dictionaries(texts, data, max_size=3),
        "faults": st.lists(faults, max_size=2),
        "tags": st.lists(names, max_size=2),
        "expect": st.fixed_dictionaries(
            {"tasks": st.dictionaries(names, st.fixed_dictionaries({"waits": waits}), max_size=2)}
        ),
    },
).map(Scenario.model_validate)


@given(scenario=scenarios)
@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
def test_a_scenario_survives_yaml_and_json(scenario, tmp_path):
    path = tmp_path / "saved.yaml"
    path.write_text(to_yaml(scenario), encoding="utf-8")
    assert load_scenarios([path], Project(root="/", dags="/"))[0].scenario == scenario
    assert Scenario.model_validate_json(scenario.model_dump_json()) == scenario


def test_the_schemas_describe_the_files_as_written():
    scenario, project = json_schema("scenario"), json_schema("project")
    fault = scenario["$defs"]["Fault"]["properties"]
    assert scenario["required"] == ["dag"]
    assert {"drop", "clear", "for"} <= fault.keys() and not {"kind", "target", "duration"} & fault.keys()
    assert [form["type"] for form in scenario["properties"]["known_failure"]["anyOf"]] == ["array", ["string"]]
    assert "root" not in project["properties"] and project["additionalProperties"] is False
    assert "json" in project["$defs"]["Route"]["properties"]

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.histories import DROP, Script, codes, lost_reply, table
from support.results import duplicate_rows, failed, run_of

from airflow_chaos.checks.verdict import judge
from airflow_chaos.evidence import Sample, TableComparison
from airflow_chaos.history import History
from airflow_chaos.report.files import write_reports
from airflow_chaos.report.masking import Masker

LEAKS = [
    ("postgresql://etl:hunter2@db:5432/x", "postgresql://etl:***@db:5432/x"),
    ("redis://:hun@ter2@cache/0", "redis://:***@cache/0"),
    ("host=db password=hunter2 user=etl", "host=db password=*** user=etl"),
    ("host=db password = 'hun ter2' user=etl", "host=db password = '***' user=etl"),
    ("PGPASSWORD=hunter2 psql", "PGPASSWORD=*** psql"),
    ("GET /v1?api_key=hunter2&page=2", "GET /v1?api_key=***&page=2"),
    ("Authorization: Bearer hunter", "Authorization: Bearer ***"),
    ("sent Bearer eyJhbGci.eyJzdWIi.c2ln", "sent Bearer ***"),
    ("{'Authorization': 'Basic aHVudGVy=='}", "{'Authorization': 'Basic ***'}"),
    ("got {'client_secret': 'hunter2', 'n': 1}", "got {'client_secret': '***', 'n': 1}"),
    ('got {"password": "hun\\"ter2"}', 'got {"password": "***"}'),
    ('got "{\\"password\\": \\"hunter2\\"}"', 'got "{\\"password\\": \\"***\\"}"'),
    ("ALTER ROLE etl PASSWORD 'hunter2'", "ALTER ROLE etl PASSWORD '***'"),
    ("dbt run --password hunter2", "dbt run --password ***"),
]


@pytest.mark.parametrize(("text", "masked"), LEAKS)
def test_patterns_hide_the_secret_and_nothing_else(text, masked):
    mask = Masker([]).mask
    assert mask(text) == masked
    assert mask(masked) == masked
    assert json.loads(mask(json.dumps({"log": text}))) == {"log": masked}


@pytest.mark.parametrize(
    "text",
    [
        "http://localhost:8080/users/a@b",
        'password authentication failed for user "etl"',
        "refresh_token: failed on try 2",
        "the bearer of bad news",
        "ON CONFLICT (key) DO UPDATE SET password = EXCLUDED.password",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Masker(["1", ""]).mask(text) == text


def test_given_values_are_hidden_however_they_are_spelt():
    mask = Masker(['p"ä ss/1', 'p"ä ss/1-longer']).mask
    assert mask('a p"ä ss/1-longer b p%22%C3%A4%20ss%2F1 c p\\"\\u00e4 ss/1') == "a *** b *** c ***"


def test_json_lines_keep_their_keys_and_numbers():
    event = {"wall": 1234567.5, "state": "a state", "conf": {"api_key": "k"}}
    masked = Masker(["34567", "state"]).mask(f"{json.dumps(event)}\n" * 2)
    assert [json.loads(line) for line in masked.splitlines()] == [
        event | {"state": "a ***", "conf": {"api_key": "***"}}
    ] * 2


def masked(history, *secrets):
    return History(map(Masker(secrets).mask_model, history))


@pytest.mark.parametrize("secret", ["postgres", "default", "warehouse", "success", "running", "after_commit"])
@pytest.mark.parametrize(("error", "expected"), [(None, []), ("KeyError: 1", ["poisoned-retry"])])
def test_a_secret_that_is_part_of_a_name_changes_no_verdict(secret, error, expected):
    script = Script({"load_postgres": {"retries": 1}}, faults=[DROP], expect={"run": "any"})
    script.begin("load_postgres").land(point="after_commit").retry(f"login as {secret}").heal()
    script.begin("load_postgres", 2)
    history = masked((script.fail(error).finish("failed") if error else script.succeed().finish()).history, secret)
    assert (codes(judge(history)), judge(history).reasons) == (expected, ())
    assert "login as ***" in "".join(event.model_dump_json() for event in history)


def test_a_history_loses_the_secrets_in_its_conf_statements_and_samples():
    sample = Sample(row=("hunter3",), clean_row=("hunter4",))
    users = table(changed=1, columns=("password",), changed_samples=(sample,))
    script = lost_reply("SELECT 'hunter1'", conf={"api": {"token": "hunter2"}}).finish(tables=[users])
    history = masked(script.history, "hunter1")
    assert "hunter" not in "".join(each.model_dump_json() for each in (*history, judge(history)))


FRAGMENTS = st.lists(st.sampled_from(["password=", "token", '"', "'", "\\", ":", "://", "@", " ", "\n", "abcde"]))


@given(st.lists(FRAGMENTS.map("".join), max_size=4), FRAGMENTS.map("".join), st.sampled_from([None, 1]))
def test_masked_json_keeps_its_shape(texts, secret, indent):
    masked = json.loads(Masker([secret]).mask(json.dumps({"texts": texts, "n": 1}, indent=indent)))
    assert (len(masked["texts"]), masked["n"]) == (len(texts), 1)


def test_no_report_holds_a_secret(tmp_path):
    leak = "postgresql://etl:hunter2@db/x"
    sample = Sample(row=("zelda", "hunter2"), count=2)
    users = TableComparison(table="users", columns=("name", "password"), duplicated_samples=(sample,))
    scenario = failed(leak, findings=(duplicate_rows(message=leak, log=leak, statement=leak, table=users),))
    results = run_of(scenario, notices=(leak,), settings={"api_auth.jwt_secret": "hunter2"})
    write_reports(results, tmp_path, earlier=[run_of(failed(f"old {leak}"))])
    for path in tmp_path.iterdir():
        assert "hunter2" not in path.read_text(), path.name
        assert "zelda" in path.read_text(), path.name

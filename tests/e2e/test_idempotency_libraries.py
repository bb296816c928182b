"""The same defects, written with the libraries and operators that real DAGs use."""

import pytest
from support.command import chaos, codes, write_files

pytestmark = pytest.mark.slow  # it installs pandas and the Amazon provider

CONFIG = """
warehouse: {conn_ids: [warehouse], setup: [schema.sql]}
outputs: [out]
services:
  crm: {kind: http, aliases: [hooks.example.com], routes: [{method: POST, path: /search, json: [], read_only: true}]}
  aws_default: {kind: s3, buckets: [lake]}
"""
SCHEMA = "CREATE TABLE facts (id serial PRIMARY KEY, day date, n int, loaded_at timestamptz DEFAULT now())"
DAGS = """
import gzip, io, json, os, shutil, tempfile, urllib.request, uuid
from datetime import UTC, datetime
from pathlib import Path

import boto3
import pandas
import requests
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, BaseNotifier, task

def daily(name, **defaults):
    return DAG(name, schedule="@daily", start_date=datetime(2026, 1, 1), default_args={"retries": 1, **defaults})

def step(function):
    with daily(function.__name__):
        task(function, task_id="work")()

def frame():
    ids = [str(uuid.uuid4()) for _ in range(50)]
    return pandas.DataFrame({"n": range(50), "id": ids, "at": datetime.now(UTC)})

def out(name):
    Path("out").mkdir(exist_ok=True)
    return f"out/{name}"

def sql(*statements):
    for statement in statements:
        PostgresHook("warehouse").run(statement)

@step
def parquet_in_place(ds):
    frame().to_parquet(out(f"{ds}.parquet"))

@step
def parquet_staged(ds):
    with tempfile.NamedTemporaryFile(dir=out(""), delete=False) as file:
        frame().to_parquet(file)
    os.replace(file.name, out(f"{ds}.parquet"))

@step
def parquet_dataset(ds):
    frame().assign(day=ds).to_parquet(out("set"), partition_cols=["day"])

@step
def parquet_dataset_replaced(ds):
    frame().assign(day=ds).to_parquet(out("set"), partition_cols=["day"], existing_data_behavior="delete_matching")

@step
def json_lines_appended(ds):
    frame().to_json(out("all.jsonl"), orient="records", lines=True, mode="a", date_format="iso")

@step
def gzip_in_place(ds):
    frame().to_csv(out(f"{ds}.csv.gz"))

@step
def copied_into_place(ds):
    Path(tempfile.gettempdir(), "ready").write_bytes(bytes(range(256)) * 100)
    shutil.copy(Path(tempfile.gettempdir(), "ready"), out("data.bin"))

@step
def skips_what_exists(ds):
    if not os.path.exists(out("report.txt")):
        Path(out("report.txt")).write_text("a line\\n" * 50)

@step
def hook_with_random_key(ds):
    S3Hook().load_string(frame().to_csv(), f"{ds}/{uuid.uuid4().hex}.csv", "lake")

@step
def hook_without_replace(ds):
    S3Hook().load_string("a", f"{ds}.txt", "lake")

@step
def boto_staged(ds, run_id):
    s3 = boto3.client("s3")
    s3.put_object(Bucket="lake", Key=f"tmp/{run_id}", Body=frame().to_parquet())
    s3.copy_object(Bucket="lake", Key=f"{ds}.parquet", CopySource=f"lake/tmp/{run_id}")
    s3.delete_object(Bucket="lake", Key=f"tmp/{run_id}")

@step
def boto_in_parts(ds):
    boto3.client("s3").upload_fileobj(io.BytesIO(bytes(9 << 20)), "lake", "large.bin")

@step
def bucket_emptied(ds):
    bucket = boto3.resource("s3").Bucket("lake")
    bucket.objects.all().delete()
    bucket.put_object(Key=f"{ds}.txt", Body=b"a")

@step
def hard_coded_host():
    urllib.request.urlopen("https://hooks.example.com/search", b"{}")
    urllib.request.urlopen("https://hooks.example.com/messages", json.dumps({"at": str(datetime.now())}).encode())

@step
def ignores_errors():
    requests.post("http://hooks.example.com/messages", json={})

@step
def shared_staging_table(ds):
    sql("CREATE TABLE IF NOT EXISTS stg (n int)", "TRUNCATE stg", "INSERT INTO stg VALUES (1), (2)")
    sql(f"DELETE FROM facts WHERE day = '{ds}'; INSERT INTO facts (day, n) SELECT '{ds}', n FROM stg")

@step
def own_staging_table(ds, run_id):
    stg = f'"stg_{run_id}"'
    sql(f"CREATE TABLE IF NOT EXISTS {stg} (n int)", f"TRUNCATE {stg}", f"INSERT INTO {stg} VALUES (1), (2)")
    sql(f"DELETE FROM facts WHERE day = '{ds}'; INSERT INTO facts (day, n) SELECT '{ds}', n FROM {stg}")
    sql(f"DROP TABLE {stg}")

@step
def looks_back(ds):
    sql(f"DELETE FROM facts WHERE day >= date '{ds}' - 1")
    sql(f"INSERT INTO facts (day, n) VALUES ('{ds}', 1), (date '{ds}' - 1, 1)")

@step
def large_xcom(ti):
    ti.xcom_push("rows", frame().to_csv() * 50)

class Notify(BaseNotifier):
    def notify(self, context):
        requests.post("https://hooks.example.com/alerts", json={})

with daily("shell_appends"):
    BashOperator(task_id="work", bash_command="mkdir -p $CHAOS_WORKDIR/out; seq 9 >> $CHAOS_WORKDIR/out/log.txt")

with daily("shell_in_place"):
    BashOperator(task_id="work", bash_command="mkdir -p $CHAOS_WORKDIR/out; seq 9 > $CHAOS_WORKDIR/out/log.txt")

with daily("http_operator"):
    HttpOperator(task_id="work", http_conn_id="crm", endpoint="contacts", data="{}")

with daily("mapped_notifiers", on_retry_callback=Notify(), on_failure_callback=[Notify(), print]):
    task(lambda n: sql("SELECT 1"), task_id="work").expand(n=[1, 2])
"""


def kill(point):
    return f"faults: [{{kill: task, at: {{task: work, point: {point}}}}}]"


KILL_THEN_DROP = "faults: [{kill: task, at: {task: 'work[1]'}}, {drop: warehouse, at: {task: 'work[1]', try: 2}}]"
RERUN = "faults: [clear: run]\nlogical_date: 2026-03-03\nearlier_dates: [2026-03-01, 2026-03-02]"
CASES = {  # DAG: its scenario, findings, and some of its advice
    "parquet_in_place": (kill("mid_write"), ["partial-file"], []),
    "parquet_staged": (kill("mid_write"), [], ["leftover-file"]),
    "parquet_dataset": (kill("end"), ["changed-files"], []),
    "parquet_dataset_replaced": (RERUN, [], []),
    "json_lines_appended": (kill("end"), ["changed-files"], []),
    "gzip_in_place": (kill("mid_write"), ["partial-file"], []),
    "copied_into_place": (kill("mid_write"), ["partial-file"], []),
    "skips_what_exists": (kill("mid_write"), ["changed-files", "partial-file"], []),
    "shell_appends": (kill("end"), ["changed-files"], []),
    "shell_in_place": (kill("mid_write"), ["partial-file"], []),
    "hook_with_random_key": (kill("after_request"), ["changed-files"], []),
    "hook_without_replace": (kill("after_request") + "\nexpect: {run: failed}", ["poisoned-retry"], []),
    "boto_staged": (kill("after_request"), [], []),
    "boto_in_parts": (kill("after_request, nth: 2"), [], ["abandoned-upload"]),
    "bucket_emptied": (RERUN, ["changed-files"], []),
    "hard_coded_host": (kill("after_request"), ["repeated-side-effect"], []),
    "ignores_errors": ("faults: [{error: crm, for: 1m}]", ["missing-side-effect"], []),
    "http_operator": ("faults: [{reset: crm, at: {point: after_request}}]", ["repeated-side-effect"], []),
    "shared_staging_table": ("faults: [overlap: run]", ["duplicate-rows"], []),
    "own_staging_table": ("faults: [overlap: run]", [], []),
    "looks_back": (RERUN, [], []),
    "large_xcom": ("", [], ["large-xcom"]),
    "mapped_notifiers": (
        KILL_THEN_DROP + "\nexpect: {run: failed, tasks: {'work[1]': {callbacks: {retry: 1, failure: 2}}}}",
        [],
        [],
    ),
}


def write_project(folder):
    requirements = "apache-airflow-providers-amazon\npandas\npyarrow"
    files = {"chaos.yaml": CONFIG, "schema.sql": SCHEMA, "dags/cases.py": DAGS, "requirements.txt": requirements}
    scenarios = {f"scenarios/{dag}.yaml": f"dag: {dag}\n{case[0]}" for dag, case in CASES.items()}
    return write_files(folder, files | scenarios)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return chaos("run", cwd=write_project(tmp_path_factory.mktemp("project")), out=tmp_path_factory.mktemp("out"))


@pytest.mark.parametrize("dag", CASES)
def test_case(finished, dag):
    scenario, (_, findings, advice) = finished.scenarios[dag], CASES[dag]
    assert (codes(scenario), scenario["reasons"]) == (findings, []), scenario["findings"]
    assert set(advice) <= {piece["code"] for piece in scenario["advice"]}

"""Airflow DAGs whose runs have to take turns."""

import os
from pathlib import Path

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, task
from include.helpers.loading import USUAL, load
from shop_operators import LoadThenWait


def through_file(path, mode):
    @task
    def extract():
        with open(path, mode) as file:
            file.write("1\n2\n")

    @task
    def publish():
        load(map(int, Path(path).read_text().split()))

    extract() >> publish()


with DAG("tmp_file", **USUAL):
    through_file("/tmp/airflow-chaos-corpus.txt", "a")

with DAG("home_file", **USUAL):
    through_file(f"{os.environ['AIRFLOW_HOME']}/include/ids.txt", "w")

with DAG("deferred", **USUAL):
    LoadThenWait(task_id="load")

with DAG("parent", **USUAL):
    TriggerDagRunOperator(task_id="trigger", trigger_dag_id="child", conf={"ids": [1, 2]})

with DAG("child", **USUAL):

    @task
    def append(dag_run):
        load(dag_run.conf["ids"], replace=False)

    append()

with DAG("waiting_parent", **USUAL):
    TriggerDagRunOperator(task_id="trigger", trigger_dag_id="careful_child", wait_for_completion=True)

with DAG("careful_child", **USUAL):
    task(load)([1, 2])

from datetime import datetime
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

SHOP = Path(__file__).parents[1] / "shop"

for model in ("unsafe", "repaired"):
    with DAG(f"dbt_{model}", start_date=datetime(2026, 1, 1)):
        BashOperator(task_id="load", bash_command=f"dbt run --select {model}", cwd=str(SHOP), retries=1)

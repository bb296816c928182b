# Airflow 3.0 fails the task with its retries unused (apache/airflow#55753).
name: a killed task is retried
dag: platform_probe
faults:
  - kill: task
    at: {task: work, point: after_commit}
expect:
  tasks:
    work: {state: success, tries: 2}

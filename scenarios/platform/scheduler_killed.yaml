# Before Airflow 3.1.6, the lost try has been reported missing from the task's history (apache/airflow#59639).
name: the scheduler dies under a running task
dag: platform_probe
faults:
  - kill: scheduler
    at: {task: work, point: after_commit}
    for: 1m

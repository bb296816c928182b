# On Airflow 3.0 such a task has been reported to stay in restarting (apache/airflow#55045).
name: a task that is cleared while it runs starts again
dag: platform_probe
faults:
  - clear: {task: work}
    at: {task: work, point: after_commit}
expect:
  tasks:
    work: {state: success, tries: 2}

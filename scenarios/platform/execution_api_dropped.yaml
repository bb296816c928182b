name: a running task loses the execution API
dag: platform_probe
tags: [airflow-3]
faults:
  - drop: execution-api
    at: {task: work, point: after_commit}
    for: 10s

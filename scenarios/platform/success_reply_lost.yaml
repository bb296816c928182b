name: the reply to a task's report of success is lost
dag: platform_probe
tags: [airflow-3]
faults:
  - drop: execution-api
    at: {task: work, point: after_request, statement: '"state": ?"success"'}
expect:
  tasks:
    work: {state: success, tries: 1}

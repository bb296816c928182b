name: by default a task is not retried
dag: nightly_orders
faults:
  - drop: warehouse
    at: {task: extract}
    for: 1m
expect:
  run: failed
  tasks:
    extract: {state: failed, tries: 1}
    load: {state: upstream_failed}

name: retries on the task beat default_args
dag: nightly_orders_default_args
faults:
  - drop: warehouse
    at: {task: load}
    for: 1h
expect:
  run: failed
  tasks:
    load: {state: failed, tries: 4, waits: [1m, 1m, 1m]}

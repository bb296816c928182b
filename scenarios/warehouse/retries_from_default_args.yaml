name: retries in default_args beat the default
dag: nightly_orders_default_args
faults:
  - drop: warehouse
    at: {task: extract}
    for: 1h
expect:
  run: failed
  tasks:
    extract: {state: failed, tries: 2, waits: [1m]}
    load: {state: upstream_failed}

name: with no retries, a drop fails load at once
dag: nightly_orders_no_retries
faults:
  - drop: warehouse
    at: {task: load}
    for: 1m
expect:
  run: failed
  tasks:
    load: {tries: 1, states: [running, failed]}
  tables:
    orders: {rows: 0}

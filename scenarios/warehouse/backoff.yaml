# Airflow adds jitter, so 30, 60 and 120 s are only the lower bounds.
name: backoff doubles each wait
dag: nightly_orders_backoff
faults:
  - drop: warehouse
    at: {task: load}
    for: 200s
expect:
  tasks:
    load: {state: success, tries: 4, waits: [30s..59s, 60s..119s, 120s..239s]}

# The same outage as in backoff.yaml. The three waits now add up to at most 179 s.
name: a cap on backoff spends every try inside the outage
dag: nightly_orders_capped_backoff
faults:
  - drop: warehouse
    at: {task: load}
    for: 200s
expect:
  run: failed
  tasks:
    load: {state: failed, tries: 4, waits: [30s..59s, 60s, 60s]}

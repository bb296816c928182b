name: spent retries call the failure callback once
dag: alert_from_callback
faults:
  - drop: warehouse
    at: {task: load}
    for: 12m
expect:
  run: failed
  tasks:
    load: {state: failed, tries: 3, callbacks: {retry: 2, failure: 1}}

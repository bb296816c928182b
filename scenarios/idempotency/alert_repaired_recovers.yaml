name: a task that recovers calls no failure callback
dag: alert_from_callback
faults:
  - drop: warehouse
    at: {task: load}
    for: 7m
expect:
  tasks:
    load: {state: success, tries: 3, callbacks: {retry: 2, failure: 0}}

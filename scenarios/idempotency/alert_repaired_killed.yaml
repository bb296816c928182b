name: a killed try calls the retry callback once
dag: alert_from_callback
faults:
  - kill: task
    at: {task: load, point: before_commit}
expect:
  tasks:
    load: {state: success, tries: 2, callbacks: {retry: 1, failure: 0}}

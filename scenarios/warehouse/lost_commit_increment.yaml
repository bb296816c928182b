name: lost commit reply, n = n + 1
dag: orders_increment
faults:
  - drop: warehouse
    at: {task: load, point: after_commit}
    for: 1m
expect:
  tasks:
    load: {state: success, tries: 2}
known_failure: changed-rows

name: lost commit reply, plain INSERT
dag: orders_plain_insert
faults:
  - drop: warehouse
    at: {task: load, point: after_commit}
    for: 1m
expect:
  tasks:
    load: {state: success, tries: 2}
known_failure: duplicate-rows

name: lost commit reply, temp table and MERGE
dag: orders_merge
faults:
  - drop: warehouse
    at: {task: load, point: after_commit}
    for: 1m
expect:
  tasks:
    load: {state: success, tries: 2}
  tables:
    order_facts: {rows: 100, unique: [order_id]}

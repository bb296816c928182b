name: lost commit reply, delete then insert in one transaction
dag: orders_replace_partition
faults:
  - drop: warehouse
    at: {task: load, point: after_commit}
    for: 1m
expect:
  tasks:
    load: {state: success, tries: 2}
  tables:
    order_facts: {rows: 100, unique: [order_id]}

name: lost commit reply, upsert
dag: nightly_orders
faults:
  - drop: warehouse
    at: {task: load, point: after_commit}
    for: 1m
expect:
  tasks:
    load: {state: success, tries: 2}
  tables:
    orders: {rows: 100, unique: [order_id]}

name: try 3 succeeds after an 8-minute restart
dag: nightly_orders
faults:
  - restart: warehouse
    at: {task: load}
    for: 8m
expect:
  finishes_within: 11m
  tasks:
    load: {state: success, tries: 3, waits: [5m, 5m]}
  tables:
    orders: {rows: 100, unique: [order_id]}

name: load waits out a 1-minute drop
dag: nightly_orders
faults:
  - drop: warehouse
    at: {task: load}
    for: 1m
expect:
  tasks:
    extract: {state: success, tries: 1}
    transform: {state: success, tries: 1}
    load: {tries: 2, waits: [5m], states: [running, up_for_retry, running, success]}
  tables:
    orders: {rows: 100, unique: [order_id]}

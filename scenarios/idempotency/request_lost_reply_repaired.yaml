name: a stable key survives a lost reply
dag: invoice_with_stable_key
faults:
  - drop: billing
    at: {task: bill, point: after_request}
    for: 1m
expect:
  tasks:
    bill: {tries: 2}

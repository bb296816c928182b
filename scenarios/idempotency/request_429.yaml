name: seven minutes of 429 take three tries
dag: invoice_with_stable_key
faults:
  - error: billing
    status: 429
    at: {task: bill}
    for: 7m
expect:
  tasks:
    bill: {state: success, tries: 3}

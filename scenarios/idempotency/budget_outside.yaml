name: an outage just outside the retry budget
dag: invoice_with_stable_key
faults:
  - drop: billing
    at: {task: bill}
    for: 10m30s
expect:
  run: failed
  tasks:
    bill: {state: failed, tries: 3}

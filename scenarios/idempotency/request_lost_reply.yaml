name: a lost reply creates the invoice twice
dag: invoice_with_no_key
faults:
  - drop: billing
    at: {task: bill, point: after_request}
    for: 1m
known_failure: repeated-side-effect

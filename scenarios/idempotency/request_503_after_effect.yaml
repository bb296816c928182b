name: a 503 after the work was done creates the invoice twice
dag: invoice_with_no_key
faults:
  - error: billing
    at: {task: bill, point: after_request}
    for: 1m
known_failure: repeated-side-effect

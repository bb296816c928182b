name: a random key does not survive a kill
dag: invoice_with_random_key
faults:
  - kill: task
    at: {task: bill, point: after_request}
known_failure: repeated-side-effect

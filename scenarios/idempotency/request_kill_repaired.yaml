name: looking first survives a kill
dag: invoice_after_looking
faults:
  - kill: task
    at: {task: bill, point: after_request}
expect:
  tasks:
    bill: {tries: 2}

# `airflow-chaos plan` says that this task survives 10 minutes.
name: an outage just inside the retry budget
dag: invoice_with_stable_key
faults:
  - drop: billing
    at: {task: bill}
    for: 9m30s
expect:
  tasks:
    bill: {state: success, tries: 3}

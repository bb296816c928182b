name: a kill leaves half a file in place
dag: export_in_place
faults:
  - kill: task
    at: {task: export, point: mid_write}
known_failure: partial-file

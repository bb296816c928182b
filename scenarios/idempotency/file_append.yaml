name: a retry doubles an appended file
dag: export_by_appending
faults:
  - kill: task
    at: {task: export, point: end}
known_failure: changed-files

name: a kill leaves only half a staging file
dag: export_by_staging
faults:
  - kill: task
    at: {task: export, point: mid_write}
expect:
  tasks:
    export: {tries: 2}

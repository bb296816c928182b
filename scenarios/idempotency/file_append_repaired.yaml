name: a retry replaces a staged file
dag: export_by_staging
faults:
  - kill: task
    at: {task: export, point: end}
expect:
  tasks:
    export: {tries: 2}

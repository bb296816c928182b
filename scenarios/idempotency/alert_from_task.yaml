name: a task that recovers has already paged
dag: alert_from_task
faults:
  - drop: warehouse
    at: {task: load}
    for: 7m
known_failure: repeated-side-effect

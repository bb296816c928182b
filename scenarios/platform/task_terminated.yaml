name: a task gets SIGTERM
dag: platform_probe
faults:
  - restart: task
    at: {task: work, point: after_commit}

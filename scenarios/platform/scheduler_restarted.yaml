name: the scheduler is restarted
dag: platform_probe
faults:
  - restart: scheduler
    at: {task: work, point: after_commit}
    for: 30s

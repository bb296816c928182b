name: the scheduler freezes
dag: platform_probe
faults:
  - pause: scheduler
    at: {task: work, point: after_commit}
    for: 45s

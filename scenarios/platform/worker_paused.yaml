name: a worker freezes
dag: platform_probe
faults:
  - pause: worker
    at: {task: work, point: after_commit}
    for: 30s

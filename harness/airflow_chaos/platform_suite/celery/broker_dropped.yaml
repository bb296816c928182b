name: connections to the broker drop
dag: platform_probe
faults:
  - drop: broker
    at: {task: work, point: after_commit}
    for: 30s

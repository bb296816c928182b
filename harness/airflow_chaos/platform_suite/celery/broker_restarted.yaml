name: the broker is restarted
dag: platform_probe
faults:
  - restart: broker
    at: {task: work, point: after_commit}
    for: 30s

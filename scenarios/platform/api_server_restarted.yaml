name: the API server is restarted
dag: platform_probe
faults:
  - restart: api-server
    at: {task: work, point: after_commit}
    for: 10s

name: the metadata database is restarted
dag: platform_probe
faults:
  - restart: metadata-db
    at: {task: work, point: after_commit}
    for: 30s

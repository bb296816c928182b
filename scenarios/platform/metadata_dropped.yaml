name: connections to the metadata database drop
dag: platform_probe
faults:
  - drop: metadata-db
    at: {task: work, point: after_commit}
    for: 10s

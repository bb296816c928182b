name: the Celery worker is restarted
dag: platform_probe
faults:
  - restart: worker
    at: {task: work, point: after_commit}
    for: 30s

name: a worker dies with its task
dag: platform_probe
faults:
  - kill: worker
    at: {task: work, point: after_commit}

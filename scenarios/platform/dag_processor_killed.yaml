name: the DAG processor dies
dag: platform_probe
faults:
  - kill: dag-processor
    at: {task: work, point: after_commit}
    for: 30s

name: the triggerer dies under a deferred task
dag: platform_deferral
faults:
  - kill: triggerer
    at: {task: wait, after: 1s}
    for: 30s

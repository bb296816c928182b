name: a random key leaves two objects
dag: upload_with_random_key
faults:
  - drop: lake
    at: {task: upload, point: after_request}
    for: 1m
known_failure: changed-files

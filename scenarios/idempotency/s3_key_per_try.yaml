name: a key per try leaves two objects
dag: upload_with_key_per_try
faults:
  - drop: lake
    at: {task: upload, point: after_request}
    for: 1m
known_failure: changed-files

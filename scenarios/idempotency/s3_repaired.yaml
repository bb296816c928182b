name: staging and copying leaves one object
dag: upload_by_staging
faults:
  - drop: lake
    at: {task: upload, point: after_request}
    for: 1m
expect:
  tasks:
    upload: {tries: 2}

name: a kill abandons a multipart upload
dag: upload_in_parts
faults:
  - kill: task
    at: {task: upload, point: after_request}
expect:
  tasks:
    upload: {tries: 2}

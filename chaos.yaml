# The example project: dags/ and scenarios/, which `make demo` runs.
warehouse:
  conn_ids: [warehouse]
  setup: [sql/schema.sql]

# For scenarios/idempotency/.
outputs: [exports]
services:
  billing: {kind: http}
  pager: {kind: http, aliases: [pager.example.com]}
  lake: {kind: s3, buckets: [orders]}
xcom_limit: 48KB

# The example project: dags/ and scenarios/, which `make demo` runs.
warehouse:
  conn_ids: [warehouse]
  setup: [sql/schema.sql]

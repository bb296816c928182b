# The project behind `--platform`. Its DAGs make their own table.
warehouse:
  conn_ids: [warehouse]

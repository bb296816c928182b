airflow:
  connections:
    - {conn_id: shop, conn_type: postgres, conn_host: db.example.com, conn_schema: shop, conn_password: not-for-copying}
    - {conn_id: marts, conn_type: postgres, conn_host: db.example.com, conn_schema: marts}
  pools:
    - {pool_name: loads, pool_slot: 8}
  variables:
    - {variable_name: parts, variable_value: "2"}
    - {variable_name: api_token, variable_value: not-for-copying}

"""What runs: Airflow, the warehouses and the proxy."""

"""An Airflow that is already running, reached through its REST API. Nothing is installed in it."""

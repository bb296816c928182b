from airflow_chaos.cli import main

main()

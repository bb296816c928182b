"""What differs between two Airflow versions, two projects, or two stored results."""

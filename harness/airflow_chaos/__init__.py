"""Breaks a real Airflow and its warehouse on purpose, and checks the retries and the data."""

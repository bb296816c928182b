"""Loaded inside Airflow. Imports only the standard library and Airflow."""

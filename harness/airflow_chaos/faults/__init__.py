"""What can be broken, and how it heals. Importing a family registers it."""

from airflow_chaos.faults import clear, network, overlap, platform, service, task, warehouse

__all__ = ["clear", "network", "overlap", "platform", "service", "task", "warehouse"]

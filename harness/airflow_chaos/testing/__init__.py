"""Scenarios from Python: the `Chaos` class, and what the pytest plugin loads once it has work."""

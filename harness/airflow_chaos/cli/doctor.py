"""`doctor` and `schema`."""

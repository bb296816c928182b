"""`explore`."""

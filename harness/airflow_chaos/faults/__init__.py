"""What can be broken, and how it heals."""

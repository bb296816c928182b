"""The tap, snapshots and row comparison."""

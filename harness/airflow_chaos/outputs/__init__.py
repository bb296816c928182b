"""Files and objects that a run leaves."""

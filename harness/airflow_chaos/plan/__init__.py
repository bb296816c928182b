"""`plan`: what the retry model predicts, before any task has run."""

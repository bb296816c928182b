"""`init`: reads a project's files, without running any, and drafts its chaos.yaml."""

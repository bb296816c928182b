"""`explore`: finds a DAG's cut points in a clean run, tries them, and saves what they show."""

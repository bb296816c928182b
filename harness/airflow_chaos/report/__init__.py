"""Results as terminal text, HTML, JUnit and Markdown."""

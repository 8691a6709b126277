"""Creating, changing and ordering events."""

"""The quality suites of `make eval`."""

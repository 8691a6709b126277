"""Finding, starting and calling the service. Only the typed client imports beyond the standard library."""

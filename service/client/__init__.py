"""Reaching the service: finding it, starting it and calling it. Only `api` imports beyond the standard library."""

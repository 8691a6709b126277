"""Runs the real agents against a mock model: connected by `setup`, with the plugin, and as the distiller."""

"""Runs each preset for the background distiller with the real agent, against a mock model."""

"""Keeping a plan tidy: repeated events, and the lint."""

"""Use cases, and the thin doors onto them."""

"""Evaluations and benchmarks, run against the service as a user has it."""

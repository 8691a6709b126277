"""Measures both errors of redaction: secrets that stay, and ordinary text that goes."""

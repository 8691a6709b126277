"""Treering: the memory that coding agents share across sessions and projects."""

__version__ = "0.1.0"

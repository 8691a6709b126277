"""Measures what capture keeps from labelled turns."""

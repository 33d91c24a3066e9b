"""Arithmetic over numpy arrays: no I/O, no async, no torch."""

"""Finds what a file does not say of itself: its encoding, delimiter, header and columns."""

"""Reproduces the tables of the papers that ucpof implements."""

"""Audits of a saved classifier. They store what they fit beside it, and never change its answers."""

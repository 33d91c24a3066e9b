"""The saved formats and their migrations."""

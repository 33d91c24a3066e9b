"""A fitted classifier as values. Nothing here reads a file or runs a model."""

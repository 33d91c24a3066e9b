"""ucpof beside its alternatives, on the same examples and test rows."""

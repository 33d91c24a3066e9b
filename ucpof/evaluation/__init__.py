"""How well a classifier answers: the metrics and the report."""

"""Users' texts, labels and predictions, their checks, and what the passes measure on them."""

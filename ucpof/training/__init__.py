"""Makes a classifier from the user's texts, and keeps the two together. `fit.py` has the steps."""

"""One text through open models. `pipeline.py` is the algorithm."""

"""All that needs a language model. A classifier without one imports nothing from here.

`inference/pipeline.py` runs the published steps: `prompts` and `passes` score the labels, `gate` has LSFU,
`calibration` has NCC, and `evidence` and `scorer` decide. `fitting` picks the gold shots and the layout.
"""

"""The offline half: from examples to a prior, gold shots, a layout, traces and a policy."""

"""Temperature scaling."""

import numpy as np
from scipy.optimize import minimize_scalar

from ucpof.scoring.arrays import Floats, Ints, log_sum_exp
from ucpof.scoring.decision import pick

# Keeps a few rows, or rows that are all right, from driving the temperature to zero.
_SHRINKAGE = 2.0


def fit_temperature(scores: Floats, truth: Ints) -> float:
    """The T that minimises Σ -log softmax(scores / T)[truth] + shrinkage·(ln T)²."""
    if not len(truth):
        return 1.0

    def loss(log_temperature: float) -> float:
        scaled = scores / np.exp(log_temperature)
        return float(log_sum_exp(scaled).sum() - pick(scaled, truth).sum() + _SHRINKAGE * log_temperature**2)

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))

"""The gate, and the log-scale focal uncertainty (LSFU) that it reads."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ucpof.scoring.arrays import Bools, Floats, log_sum_exp

# LSFU lies between -9 and log10(ln k), which is under 1 for any top-k, so these two bracket it.
ALWAYS = -10.0
NEVER = 1.0


def entropy(top: Sequence[float]) -> float:
    """H = -Σ p·ln p in nats, over the log-probabilities `top`, renormalised."""
    logs = np.array(top, np.float64)
    logs -= log_sum_exp(logs)
    return float(-(np.exp(logs) * logs).sum())


def lsfu(first_token_entropy: Floats, prior_of_answer: Floats) -> Floats:
    """LSFU = log10(H · (1 - prior(ŷ))² + 1e-9)."""
    return np.log10(first_token_entropy * (1 - prior_of_answer) ** 2 + 1e-9)


def triggers(uncertainty: ArrayLike, threshold: float) -> Bools:
    """The gate: whether each text gets neighbors and a second pass. Serving, replay and tuning ask here."""
    return np.asarray(np.greater(uncertainty, threshold))

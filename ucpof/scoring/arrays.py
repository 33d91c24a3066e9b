"""Array types, and the softmax that everything here shares."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Vectors = NDArray[np.float32]


def log_sum_exp(values: Floats, axis: int = -1) -> Floats:
    """Keeps `axis`, with length one."""
    peak = values.max(axis, keepdims=True)
    return np.asarray(peak + np.log(np.exp(values - peak).sum(axis, keepdims=True)))


def softmax(values: Floats) -> Floats:
    return np.exp(values - log_sum_exp(values))

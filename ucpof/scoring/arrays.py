"""Array types, and the softmax and bit masks that everything here shares."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Vectors = NDArray[np.float32]

NO_VECTORS: Vectors = np.zeros((0, 0), np.float32)


def log_sum_exp(values: Floats, axis: int = -1) -> Floats:
    """Keeps `axis`, with length one."""
    peak = values.max(axis, keepdims=True)
    return np.asarray(peak + np.log(np.exp(values - peak).sum(axis, keepdims=True)))


def softmax(values: Floats) -> Floats:
    return np.exp(values - log_sum_exp(values))


def to_mask(positions: Iterable[int]) -> int:
    """A set of labels as one integer, with bit i set for label i."""
    return sum(1 << at for at in set(positions))


def from_mask(mask: int) -> tuple[int, ...]:
    return tuple(at for at, bit in enumerate(bin(max(mask, 0))[:1:-1]) if bit == "1")

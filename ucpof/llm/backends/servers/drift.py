"""Tells rounding from another model, by the scores of the same prompts."""

from collections.abc import Sequence

import numpy as np

from ucpof.llm.backends.protocol import ModelInfo
from ucpof.scoring.logprobs import LabelLogprobs

_PROBED_LABELS = 4
# In nats a token. Another precision or device moves a log-probability by about 0.1.
_TOLERANCE = 0.35
# An estimate is for a whole label, and jumps when a near tie in the generated answer falls the other way.
_ESTIMATE_TOLERANCE = 1.0
# A share of the first token's probability. Half a nat between two tied tokens moves 0.12.
_TOP_TOLERANCE = 0.2


def probed_labels(info: ModelInfo, labels: int) -> int:
    """An estimate depends on the other candidates, and costs no more for all of them."""
    return min(_PROBED_LABELS, labels) if info.exact else labels


def drifted(info: ModelInfo, now: Sequence[LabelLogprobs], before: Sequence[LabelLogprobs]) -> bool:
    """`before` may have more labels, after those of `now`."""
    if not info.repeatable:
        return False
    new = [tokens for result in now for tokens in result.labels]
    old = [tokens for result in before for tokens in result.labels[: len(now[0].labels)]]
    if list(map(len, new)) != list(map(len, old)):
        return True
    distance = np.abs(np.concatenate(new) - np.concatenate(old)).mean()
    moved = np.mean([_total_variation(one.top, other.top) for one, other in zip(now, before, strict=True)])
    return bool(distance > (_TOLERANCE if info.exact else _ESTIMATE_TOLERANCE) or moved > _TOP_TOLERANCE)


def _total_variation(top: Sequence[float], other: Sequence[float]) -> float:
    """½ Σ |p - q|, rank by rank. Unlike an estimate, it shows a change even where no label is listed."""
    ranks = min(len(top), len(other))
    return float(np.abs(np.exp(top[:ranks]) - np.exp(other[:ranks])).sum() / 2)

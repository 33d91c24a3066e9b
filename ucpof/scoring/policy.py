"""Everything that fitting and tuning decide, and that serving applies."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ucpof.scoring.arrays import Bools, Floats
from ucpof.scoring.decision import Weights

# With no traces to go by: at an entropy of 2 nats, this reflects where the prior is under about 0.75.
DEFAULT_THRESHOLD = -0.9


@dataclass(frozen=True)
class Abstention:
    """An answer is accepted when it reaches both floors."""

    confidence: float
    centroid_similarity: float

    def abstains(self, confidence: Floats, centroid_similarity: Floats) -> Bools:
        return (confidence < self.confidence) | (centroid_similarity < self.centroid_similarity)


@dataclass(frozen=True)
class Policy:
    """The weights of the two outcomes, the gate between them, and when to abstain.

    A text whose prior reaches `fast_lane` for one label is answered without the model.
    """

    first: Weights = field(default_factory=lambda: Weights(reflection=0.0))
    reflected: Weights = field(default_factory=Weights)
    threshold: float = DEFAULT_THRESHOLD
    abstention: Abstention | None = None
    fast_lane: float | None = None

    def skips(self, prior: ArrayLike) -> Bools:
        """Whether each prior, along the last axis, takes the fast lane."""
        return np.asarray(np.max(prior, axis=-1) >= (np.inf if self.fast_lane is None else self.fast_lane))

    @property
    def needs_content_free(self) -> bool:
        """Whether reflection's content-free texts count for anything."""
        return self.reflected.reflection * self.reflected.reflection_kappa > 0

    @property
    def needs_added_logprobs(self) -> bool:
        """Whether the first pass counts after reflection, so that the neighbors' labels need it too."""
        return self.reflected.first > 0


# The weights before fitting, by the setting `decision.weights`.
UNFITTED = {
    "fitted": Policy(),
    "unfitted": Policy(),
    "last_pass": Policy(Weights(0.0, 1.0, 0.0), Weights(0.0, 0.0, 1.0)),
}

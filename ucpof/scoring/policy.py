"""Everything that fitting and tuning decide, and that serving applies."""

from dataclasses import dataclass, field

from ucpof.scoring.arrays import Bools, Floats
from ucpof.scoring.decision import Weights

# With no traces to go by: at an entropy of 2 nats, this reflects where the prior is under about 0.75.
DEFAULT_THRESHOLD = -0.9


@dataclass(frozen=True)
class Abstention:
    """An answer is accepted when it reaches both floors."""

    confidence: float
    familiarity: float

    def abstains(self, confidence: Floats, familiarity: Floats) -> Bools:
        return (confidence < self.confidence) | (familiarity < self.familiarity)


@dataclass(frozen=True)
class Policy:
    """The weights of the two outcomes, the gate between them, and when to abstain."""

    first: Weights = field(default_factory=lambda: Weights(reflection=0.0))
    reflected: Weights = field(default_factory=Weights)
    threshold: float = DEFAULT_THRESHOLD
    abstention: Abstention | None = None

    @property
    def needs_content_free(self) -> bool:
        """Whether reflection's content-free texts count for anything."""
        return self.reflected.reflection * self.reflected.reflection_kappa > 0


# The weights before fitting, by the setting `decision.weights`.
UNFITTED = {
    "fitted": Policy(),
    "unfitted": Policy(),
    "last_pass": Policy(Weights(0.0, 1.0, 0.0), Weights(0.0, 0.0, 1.0)),
}

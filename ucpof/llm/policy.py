"""What fitting and tuning decide and serving applies, and what it makes of many traces at once."""

from dataclasses import dataclass, field

import numpy as np

from ucpof.llm.gate import triggers
from ucpof.scoring.arrays import Bools, Floats, Ints
from ucpof.scoring.decision import Cutoff, Decision, Evidence, Weights

# With no traces to go by: at an entropy of 2 nats, this reflects where the prior is under about 0.75.
DEFAULT_THRESHOLD = -0.9


# The centroid similarity that stands for "like the texts that were marked as fitting no label".
OUT_OF_SCOPE = -1.0


@dataclass(frozen=True)
class Abstention:
    """An answer is accepted when it reaches both thresholds."""

    confidence: float
    centroid_similarity: float

    def abstains(self, confidence: Floats, centroid_similarity: Floats) -> Bools:
        return (confidence < self.confidence) | (centroid_similarity < self.centroid_similarity)


ABSTAIN_ALWAYS = Abstention(confidence=2.0, centroid_similarity=-2.0)


@dataclass(frozen=True)
class Policy:
    """The weights of the two outcomes, the gate between them, and when to abstain.

    A text whose prior has a confidence of `fast_lane` or more is answered without the language model, at
    `prior_temperature`. At 0, that is every text.
    """

    first: Weights = field(default_factory=lambda: Weights(reflection=0.0))
    reflected: Weights = field(default_factory=Weights)
    threshold: float = DEFAULT_THRESHOLD
    abstention: Abstention | None = None
    fast_lane: float | None = None
    prior_temperature: float = 1.0
    cutoff: Cutoff | None = None

    def skips(self, prior: Floats, kind: type[Evidence]) -> Bools:
        """Whether each row's prior takes the fast lane."""
        if not self.fast_lane:
            return np.full(len(prior), self.fast_lane == 0)
        return kind.by_prior(prior, 1.0, self.cutoff).confidence >= self.fast_lane

    def abstains(self, confidence: Floats, centroid_similarity: Floats) -> Bools:
        """An out-of-scope text abstains under any rule, and under none."""
        by_rule = self.abstention.abstains(confidence, centroid_similarity) if self.abstention else False
        return np.asarray(np.logical_or(centroid_similarity == OUT_OF_SCOPE, by_rule))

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


@dataclass(frozen=True, eq=False)
class TraceTable:
    """Where nothing can be retrieved, `can_reflect` is false and `reflected` repeats `first`.

    `truth` is -1 for a text that fits no label, so that every answer to it is wrong.
    """

    truth: Ints
    entropy: Floats
    centroid_similarity: Floats
    first: Evidence
    reflected: Evidence
    can_reflect: bool
    from_examples: bool = False

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Bools | Ints) -> "TraceTable":
        columns = self.truth[rows], self.entropy[rows], self.centroid_similarity[rows]
        return TraceTable(
            *columns, self.first[rows], self.reflected[rows], self.can_reflect, self.from_examples
        )

    def outcomes(self, policy: Policy) -> "Outcomes":
        first = self.first.decide(policy.first, policy.cutoff)
        reflected = self.reflected.decide(policy.reflected, policy.cutoff) if self.can_reflect else first
        prior = self.first.by_prior(self.first.prior, policy.prior_temperature, policy.cutoff)
        skipped = policy.skips(self.first.prior, type(self.first))
        return Outcomes(
            first.where(skipped, prior), reflected, self.first.uncertainty(self.entropy, first), skipped
        )


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Both decisions for every text, and the LSFU by which the gate picks one.

    A text that is `skipped` takes the fast lane: its `first` decision is the prior's, and it never triggers.
    """

    first: Decision
    reflected: Decision
    uncertainty: Floats
    skipped: Bools

    def triggered(self, threshold: float) -> Bools:
        return triggers(self.uncertainty, threshold) & ~self.skipped

    def at(self, threshold: float) -> Decision:
        return self.first.where(self.triggered(threshold), self.reflected)

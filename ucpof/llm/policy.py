"""What fitting and tuning decide about the language model, and what that makes of many traces at once."""

from dataclasses import dataclass, field, replace

import numpy as np

from ucpof.llm.evidence import Evidence, Weights
from ucpof.llm.gate import ALWAYS, NEVER, triggers
from ucpof.model.scorer import Rules, Table
from ucpof.scoring.arrays import Bools, Floats
from ucpof.scoring.decision import Decision

# With no traces to go by: at an entropy of 2 nats, this reflects where the prior is under about 0.75.
DEFAULT_THRESHOLD = -0.9


@dataclass(frozen=True)
class Spare:
    """The head's confidence, and the first pass's LSFU, for unlabelled texts that were not learnt."""

    confidence: tuple[float, ...] = ()
    uncertainty: tuple[float, ...] = ()


@dataclass(frozen=True)
class Policy:
    """The weights of the two outcomes, and the gate between them.

    A text of which the head has a confidence of `fast_lane` or more skips the language model.
    The thresholds for a share of the texts are also set on `spare` ones.
    """

    first: Weights = field(default_factory=lambda: Weights(reflection=0.0))
    reflected: Weights = field(default_factory=Weights)
    threshold: float = DEFAULT_THRESHOLD
    fast_lane: float | None = None
    spare: Spare = Spare()

    def untuned(self) -> "Policy":
        """The same weights, with no temperature, no reflection and no fast lane."""
        first, reflected = (replace(each, temperature=1.0) for each in (self.first, self.reflected))
        return Policy(first, reflected, NEVER, None, self.spare)

    def skips(self, alone: Decision) -> Bools:
        """Whether each of the head's own decisions is sure enough for the fast lane."""
        return alone.confidence >= (np.inf if self.fast_lane is None else self.fast_lane)

    @property
    def reflects_always(self) -> bool:
        return self.threshold <= ALWAYS

    @property
    def reflects_never(self) -> bool:
        return self.threshold >= NEVER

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


@dataclass(frozen=True, eq=False, kw_only=True)
class TraceTable(Table):
    """With both passes. Where nothing can be retrieved, `reflected` repeats `first`.

    A fit that pays by the call has `asked` only about the least sure rows, and keeps the others in the fast
    lane. Without log-probabilities, `first` has nothing but the head's prior.
    """

    entropy: Floats
    first: Evidence
    reflected: Evidence
    asked: Bools
    can_reflect: bool
    has_logprobs: bool = True

    def decide(self, rules: Rules) -> Decision:
        return self.outcomes(rules).at(rules.policy.threshold) if rules.policy else super().decide(rules)

    def outcomes(self, rules: Rules) -> "Outcomes":
        policy = rules.policy or Policy()
        alone, cutoff = super().decide(rules), rules.calibration.cutoff
        first = self.first.decide(policy.first, cutoff)
        reflected = self.reflected.decide(policy.reflected, cutoff) if self.can_reflect else first
        skipped, uncertainty = policy.skips(alone) | ~self.asked, self.first.uncertainty(self.entropy, first)
        return Outcomes(first.where(skipped, alone), reflected, uncertainty, skipped)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Both decisions for every text, and the LSFU by which the gate picks one.

    A text that is `skipped` takes the fast lane: its `first` decision is the head's, and it never triggers.
    """

    first: Decision
    reflected: Decision
    uncertainty: Floats
    skipped: Bools

    def triggered(self, threshold: float) -> Bools:
        return triggers(self.uncertainty, threshold) & ~self.skipped

    def at(self, threshold: float) -> Decision:
        return self.first.where(self.triggered(threshold), self.reflected)

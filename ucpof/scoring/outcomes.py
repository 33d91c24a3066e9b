"""Many traces as arrays, and what any policy would make of them."""

from dataclasses import dataclass

from ucpof.scoring.arrays import Bools, Floats, Ints
from ucpof.scoring.decision import Decision, Evidence, by_prior, decide, pick
from ucpof.scoring.gate import lsfu, triggers
from ucpof.scoring.policy import Policy


@dataclass(frozen=True, eq=False)
class TraceTable:
    """Where nothing can be retrieved, `can_reflect` is false and `reflected` repeats `first`."""

    truth: Ints
    entropy: Floats
    centroid_similarity: Floats
    first: Evidence
    reflected: Evidence
    can_reflect: bool

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Bools | Ints) -> "TraceTable":
        columns = self.truth[rows], self.entropy[rows], self.centroid_similarity[rows]
        return TraceTable(*columns, self.first[rows], self.reflected[rows], self.can_reflect)

    def outcomes(self, policy: Policy) -> "Outcomes":
        first = decide(self.first, policy.first)
        reflected = decide(self.reflected, policy.reflected) if self.can_reflect else first
        uncertainty = lsfu(self.entropy, pick(self.first.prior, first.answers))
        prior, skipped = by_prior(self.first.prior), policy.skips(self.first.prior)
        return Outcomes(first.where(skipped, prior), reflected, uncertainty, skipped)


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

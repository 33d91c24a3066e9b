"""Traces, together with what they were measured under."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ucpof.data.labels import Label
from ucpof.data.measurements import PriorResult, Reflection, Trace
from ucpof.data.prediction import Prediction
from ucpof.scoring.policy import Policy, TraceTable
from ucpof.state.scorer import Scorer

# Fitting traces the examples or the user's validation rows. Traces recorded later fitted no weights.
Source = Literal["examples", "validation", "recorded"]


@dataclass(frozen=True)
class TraceSet:
    """`prompts` and `examples` are fingerprints. The traces hold for a classifier that has the same."""

    source: Source
    prompts: str
    examples: str
    scorer: Scorer
    traces: tuple[Trace, ...]

    @cached_property
    def table(self) -> TraceTable:
        return self.scorer.table(self.traces)

    def target(self, trace: Trace) -> Label:
        return self.scorer.labels_of(trace.first)[trace.label]

    def replay(self, policy: Policy) -> list[Prediction]:
        """What serving would answer for each text under `policy`."""
        return [self.scorer.predict(*self.served(trace, policy), policy) for trace in self.traces]

    def served(self, trace: Trace, policy: Policy) -> tuple[PriorResult, Reflection | None]:
        """The part of a trace that serving would measure."""
        first = trace.first
        if policy.skips(first.prior):
            return first.alone(), None
        return first, trace.reflection if self.scorer.triggers(first, policy) else None

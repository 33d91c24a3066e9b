"""Traces, together with what they were measured under."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from ucpof.data.labels import Target
from ucpof.data.measurements import FirstPass, HeadResult, Reflection, Trace
from ucpof.data.prediction import Prediction
from ucpof.data.texts import text_hash
from ucpof.llm.policy import Policy, TraceTable
from ucpof.llm.scorer import Scorer

# Fitting traces the examples or the user's validation rows. Traces recorded later fitted no weights.
Source = Literal["examples", "validation", "recorded"]


@dataclass(frozen=True)
class TraceSet:
    """A trace a row. `prompts` and `examples` are fingerprints of the classifier that they hold for.

    `left_out` counts the rows that could not be traced because they are examples. They may have been made
    examples because they were hard, so a risk bound counts them as errors.
    """

    source: Source
    prompts: str
    examples: str
    scorer: Scorer
    traces: tuple[Trace, ...]
    left_out: int = 0

    @cached_property
    def table(self) -> TraceTable:
        return replace(self.scorer.table(self.traces), from_examples=self.source == "examples")

    @cached_property
    def hashes(self) -> list[str]:
        """Of each trace's text, with its choices if it has its own."""
        choices = (trace.first.choices if isinstance(trace.first, FirstPass) else () for trace in self.traces)
        return [
            text_hash(" ".join([trace.text, *map(str, own)]))
            for trace, own in zip(self.traces, choices, strict=True)
        ]

    @property
    def has_passes(self) -> bool:
        """Whether a language model scored them."""
        return all(isinstance(trace.first, FirstPass) for trace in self.traces)

    def target(self, trace: Trace) -> Target:
        return self.scorer.task.target(self.scorer.labels_of(trace.first), trace.label)

    def replay(self, policy: Policy) -> list[Prediction]:
        """What serving would answer for each text under `policy`."""
        return [self.scorer.predict(*self.served(trace, policy), policy) for trace in self.traces]

    def served(self, trace: Trace, policy: Policy) -> tuple[HeadResult, Reflection | None]:
        """The part of a trace that serving would measure."""
        first = trace.first
        if self.scorer.skips(first, policy) or not isinstance(first, FirstPass):
            return first.alone(), None
        return first, trace.reflection if self.scorer.triggers(first, policy) else None

"""Traces, together with what they were measured under."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self, cast

from ucpof.data.labels import Target
from ucpof.data.measurements import FirstPass, Trace
from ucpof.data.prediction import Prediction
from ucpof.data.texts import text_hash
from ucpof.model.scorer import Rules, Scorer, Table

if TYPE_CHECKING:
    from ucpof.llm.policy import TraceTable

Source = Literal["examples", "validation"]
NO_VALIDATION = "The classifier has no validation rows, and its examples can guarantee nothing."


@dataclass(frozen=True)
class TraceSet:
    """A trace a row. `prompts` and `examples` are fingerprints of the classifier that they hold for.

    `left_out` counts the rows that were not traced because they were learnt. That may have been because they
    were hard, so a risk bound counts them as errors. `flaw` is that of the `Sample`. The `table` and a
    replay have the student's answer wherever that reaches `student_threshold`.
    """

    source: Source
    prompts: str
    examples: str
    scorer: Scorer
    traces: tuple[Trace, ...]
    left_out: int = 0
    flaw: str = ""
    student_threshold: float | None = None

    @property
    def why_no_guarantee(self) -> str:
        """Empty where the rows are a complete random sample, with the answers of the classifier itself."""
        return NO_VALIDATION if self.source == "examples" else self.flaw

    @cached_property
    def table(self) -> Table:
        return self.scorer.table(self._served, self.source == "examples")

    @cached_property
    def hashes(self) -> list[str]:
        """Of each trace's text, with its choices if it has its own."""
        choices = (trace.first.choices if isinstance(trace.first, FirstPass) else () for trace in self.traces)
        return [
            trace.hash or text_hash(" ".join([trace.text, *map(str, own)]))
            for trace, own in zip(self.traces, choices, strict=True)
        ]

    def without_texts(self) -> Self:
        pairs = zip(self.traces, self.hashes, strict=True)
        return replace(
            self, traces=tuple(Trace("(not kept)", t.label, t.first, None, key) for t, key in pairs)
        )

    @property
    def passes(self) -> "TraceTable | None":
        """The table, where a language model scored rows."""
        scored = any(isinstance(trace.first, FirstPass) for trace in self.traces)
        return cast("TraceTable", self.table) if scored else None

    def target(self, trace: Trace) -> Target:
        return self.scorer.task.target(self.scorer.labels_of(trace.first), trace.label)

    def replay(self, rules: Rules) -> list[Prediction]:
        """What serving would answer for each text under `rules`."""
        return [self.scorer.predict(*self.scorer.served(trace, rules), rules) for trace in self._served]

    @cached_property
    def _served(self) -> list[Trace]:
        return [replace(trace, first=trace.first.served(self.student_threshold)) for trace in self.traces]

"""Traces together with what they were measured under, and the fingerprints that say so."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import PriorResult, Reflection, Trace
from ucpof.data.prediction import Prediction
from ucpof.scoring.arrays import Vectors
from ucpof.scoring.outcomes import TraceTable
from ucpof.scoring.policy import Policy
from ucpof.state.prompts import Prompts
from ucpof.state.scorer import Scorer

# Fitting traces the examples or the user's validation rows. Traces recorded later fitted no weights.
Source = Literal["examples", "validation", "recorded"]


@dataclass(frozen=True)
class TraceSet:
    """`prompts` and `examples` are fingerprints. The traces hold for a classifier that has the same."""

    source: Source
    prompts: str
    examples: str
    judge: Scorer
    traces: tuple[Trace, ...]

    @cached_property
    def table(self) -> TraceTable:
        return self.judge.table(self.traces)

    def replay(self, policy: Policy) -> list[Prediction]:
        """What serving would answer for each text under `policy`."""
        return [self.judge.predict(*self.served(trace, policy), policy) for trace in self.traces]

    def served(self, trace: Trace, policy: Policy) -> tuple[PriorResult, Reflection | None]:
        """The part of a trace that serving would measure."""
        first = trace.first
        if policy.skips(first.prior):
            return PriorResult(first.prior, first.familiarity, first.truncated), None
        _, uncertainty = self.judge.first_answer(first, policy.first)
        return first, trace.reflection if uncertainty > policy.threshold else None


def digest(*parts: object) -> str:
    """Stored files hold these, so the parts that callers list must stay the same in later releases."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def prompts_fingerprint(config: Config, labels: Sequence[LabelSpec], prompts: Prompts, top_k: int) -> str:
    layout = prompts.layout
    return digest(
        [config.model.name, config.model.revision, top_k],
        [[spec.label, spec.name] for spec in labels],
        [layout.chat, layout.first_answer, prompts.task_first],
        [prompts.task, prompts.shots, prompts.question, prompts.doubt, prompts.content_free],
        [prompts.text_tokens, prompts.example_tokens, prompts.neighbors],
        [config.decision.calibration, prompts.probes],
    )


def examples_fingerprint(config: Config, examples: Sequence[Example], openings: Vectors) -> str:
    embedder, prior = config.embedder, config.prior
    opened = ["openings"] if openings.size else []
    return digest(
        [embedder.name, embedder.revision, embedder.resolved_prefix],
        [prior.kind, prior.words, prior.shortlist_mass, prior.shortlist_cap, *opened],
        [[example.text, example.label] for example in examples],
    )

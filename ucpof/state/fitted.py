"""Everything that a fitted classifier knows, as one value with no model in it."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ucpof.backends.protocol import ModelInfo
from ucpof.config import Config, with_overrides
from ucpof.data.examples import Example
from ucpof.data.labels import Label, LabelSpec
from ucpof.data.texts import normalize
from ucpof.errors import InputError
from ucpof.features.prior import Prior
from ucpof.inference.probe_texts import MIN_BATCH_TEXTS, batch_texts
from ucpof.scoring.arrays import Vectors
from ucpof.scoring.b_score import Verifier
from ucpof.scoring.calidist import CaliDist
from ucpof.scoring.policy import Policy
from ucpof.state.prompts import Prompts
from ucpof.state.scorer import Scorer
from ucpof.state.trace_set import TraceSet, digest, examples_fingerprint, prompts_fingerprint


@dataclass(frozen=True)
class Audits:
    """What audits fitted. It holds for the classifier whose `answers_fingerprint` this is."""

    fingerprint: str = ""
    calidist: CaliDist | None = None
    verifier: Verifier | None = None

    @property
    def fitted(self) -> tuple[CaliDist | None, Verifier | None]:
        return self.calidist, self.verifier


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The part that a person may want to read, and whose size does not depend on the examples.

    `declared` are the labels that the user listed, which stay when their last example goes.
    `text_columns` made each example together, where there were several.
    """

    config: Config
    model: ModelInfo
    labels: tuple[LabelSpec, ...]
    declared: tuple[Label, ...]
    shots: tuple[Example, ...]
    prompts: Prompts
    policy: Policy
    summary: str
    multiple_choice: bool = False
    text_columns: tuple[str, ...] = ()
    audits: Audits = field(default_factory=Audits)


@dataclass(frozen=True)
class ExpectedRates:
    """What serving should see if its texts resemble the `texts` traces."""

    trigger_rate: float
    abstention_rate: float
    skip_rate: float
    tokens_per_text: float
    texts: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted(Manifest):
    """`batch` has the texts that batch calibration is to use in place of fitting's. It is never saved."""

    judge: Scorer
    examples: tuple[Example, ...]
    vectors: Vectors
    openings: Vectors
    prior: Prior
    recording: TraceSet
    batch: tuple[str, ...] = ()

    @cached_property
    def prompts_fingerprint(self) -> str:
        return prompts_fingerprint(self.config, self.labels, self.prompts, self.model.top_k)

    @cached_property
    def examples_fingerprint(self) -> str:
        return examples_fingerprint(self.config, self.examples, self.openings)

    @cached_property
    def answers_fingerprint(self) -> str:
        """Changes whenever a label or confidence could, and not with where the models run."""
        policy = self.policy
        lane = [] if policy.fast_lane is None else [policy.fast_lane]
        return digest(
            [self.prompts_fingerprint, self.examples_fingerprint, self.judge.end_token],
            astuple(self.judge.penalty),
            [astuple(policy.first), astuple(policy.reflected), policy.threshold, *lane],
            self.prior.bias.tolist(),
        )

    @cached_property
    def fingerprint(self) -> str:
        """Also changes with what abstains."""
        rule = self.policy.abstention
        return digest(self.answers_fingerprint, [rule.confidence, rule.familiarity] if rule else None)

    @cached_property
    def traced_texts(self) -> frozenset[str]:
        return frozenset(normalize(trace.text) for trace in self.recording.traces)

    @property
    def untested_labels(self) -> str | None:
        """A warning where there is a promise, and labels that no trace has."""
        traced = {trace.label for trace in self.recording.traces}
        missing = [repr(spec.label) for at, spec in enumerate(self.labels) if at not in traced]
        if self.multiple_choice or not (missing and traced and self.config.abstention.max_error):
            return None
        return (
            f"No trace has the label {', '.join(missing[:5])}{' and others' * (len(missing) > 5)}. "
            "The promise holds only if such texts are as rare in use as among the traces."
        )

    @cached_property
    def expected_rates(self) -> ExpectedRates | None:
        if not (predictions := self.recording.replay(self.policy)):
            return None
        columns = [[p.reflected, p.abstained, p.uncertainty is None, p.tokens] for p in predictions]
        reflected, abstained, skipped, tokens = np.mean(columns, axis=0).tolist()
        return ExpectedRates(reflected, abstained, skipped, tokens, len(predictions))

    @property
    def staleness(self) -> str | None:
        """What needs refitting since the examples were changed, if anything does."""
        if self.recording.prompts != self.prompts_fingerprint:
            changed = "The labels or gold shots have changed since the threshold and weights were fitted"
        elif self.recording.examples != self.examples_fingerprint:
            changed = "The examples have changed since the threshold was fitted"
        else:
            return None
        if max_error := self.config.abstention.max_error:
            changed += f", so the promise of at most {max_error * 100:g}% errors no longer holds"
        return f"{changed}. Run `ucpof refit` on the folder."

    def with_overrides(self, overrides: Mapping[str, Any]) -> "Fitted":
        """The same classifier, with changes to where its models run."""
        return replace(self, config=with_overrides(self.config, overrides))

    def for_batch(self, texts: Iterable[str]) -> "Fitted":
        """`texts` are read only under batch calibration."""
        sample = batch_texts(texts) if self.config.decision.method.probes == "batch" else []
        return replace(self, batch=tuple(sample)) if len(sample) >= MIN_BATCH_TEXTS else self

    @property
    def valid_audits(self) -> Audits:
        holds = self.audits.fingerprint == self.answers_fingerprint
        return self.audits if holds else Audits(self.answers_fingerprint)

    def require_labels(self, what: str) -> None:
        if self.multiple_choice:
            raise InputError(
                f"A multiple-choice classifier cannot be {what}. To change it or to get new traces, fit it "
                "again, with a validation file if you like."
            )

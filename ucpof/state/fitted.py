"""Everything that a fitted classifier knows, as one value with no model in it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ucpof.backends.protocol import ModelInfo
from ucpof.config import Config, with_overrides
from ucpof.data.examples import Example
from ucpof.data.labels import Label, LabelSpec
from ucpof.data.texts import MIN_BATCH_TEXTS, batch_texts, normalize
from ucpof.features.prior import Prior
from ucpof.scoring.arrays import Vectors
from ucpof.scoring.b_score import Verifier
from ucpof.scoring.calidist import CaliDist
from ucpof.scoring.policy import Policy
from ucpof.state.fingerprints import answers_fingerprint, digest, examples_fingerprint, prompts_fingerprint
from ucpof.state.prompts import Prompts
from ucpof.state.scorer import Scorer
from ucpof.state.trace_set import TraceSet
from ucpof.tasks import Task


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
    `text_columns` and `label_column` are those that fitting was told to read. In multiple choice there are
    no `labels`, and a shot's label is a position in `prompts.canaries`.
    """

    config: Config
    model: ModelInfo
    labels: tuple[LabelSpec, ...]
    declared: tuple[Label, ...]
    shots: tuple[Example, ...]
    prompts: Prompts
    policy: Policy
    summary: str
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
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

    scorer: Scorer
    examples: tuple[Example, ...]
    vectors: Vectors
    leading_features: Vectors
    prior: Prior
    trace_set: TraceSet
    batch: tuple[str, ...] = ()

    @property
    def task(self) -> Task:
        return self.scorer.task

    @cached_property
    def prompts_fingerprint(self) -> str:
        return prompts_fingerprint(self.config, self.labels, self.prompts, self.model.top_k)

    @cached_property
    def examples_fingerprint(self) -> str:
        return examples_fingerprint(self.config, self.examples, self.leading_features)

    @cached_property
    def answers_fingerprint(self) -> str:
        """Changes whenever a label or confidence could, and not with where the models run."""
        bias = self.prior.bias.tolist() + [0.0] * len(self.prompts.canaries)
        prompts, examples = self.prompts_fingerprint, self.examples_fingerprint
        return answers_fingerprint(prompts, examples, self.scorer, self.policy, bias)

    @cached_property
    def fingerprint(self) -> str:
        """Also changes with what abstains."""
        rule = self.policy.abstention
        return digest(self.answers_fingerprint, [rule.confidence, rule.centroid_similarity] if rule else None)

    @cached_property
    def traced_texts(self) -> frozenset[str]:
        return frozenset(normalize(trace.text) for trace in self.trace_set.traces)

    @property
    def untested_labels(self) -> str | None:
        """A warning where there is a risk bound, and labels that no trace has."""
        traced = {trace.label for trace in self.trace_set.traces}
        missing = [repr(spec.label) for at, spec in enumerate(self.labels) if at not in traced]
        if not (missing and traced and self.config.abstention.max_error):
            return None
        return (
            f"No trace has the label {', '.join(missing[:5])}{' and others' * (len(missing) > 5)}. "
            "The error guarantee holds only if such texts are as rare in use as among the traces."
        )

    @cached_property
    def expected_rates(self) -> ExpectedRates | None:
        if not (predictions := self.trace_set.replay(self.policy)):
            return None
        columns = [[p.reflected, p.abstained, p.uncertainty is None, p.tokens] for p in predictions]
        reflected, abstained, skipped, tokens = np.mean(columns, axis=0).tolist()
        return ExpectedRates(reflected, abstained, skipped, tokens, len(predictions))

    @property
    def staleness(self) -> str | None:
        """What needs refitting since the examples were changed, if anything does."""
        if self.trace_set.prompts != self.prompts_fingerprint:
            changed = "The labels or gold shots have changed since the threshold and weights were fitted"
        elif self.trace_set.examples != self.examples_fingerprint:
            changed = "The examples have changed since the threshold was fitted"
        else:
            return None
        if max_error := self.config.abstention.max_error:
            changed += f", so the guarantee of at most {max_error * 100:g}% errors no longer holds"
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

"""Everything that a fitted classifier knows, as one value with no model in it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ucpof.config import Config, with_overrides
from ucpof.data.examples import Example
from ucpof.data.labels import Label, LabelFinder, LabelSpec, Target
from ucpof.data.texts import MIN_BATCH_TEXTS, batch_texts, normalize, text_hash
from ucpof.llm.audits.b_score import Verifier
from ucpof.llm.audits.calidist import CaliDist
from ucpof.llm.backends.protocol import ModelInfo
from ucpof.llm.policy import ABSTAIN_ALWAYS, Policy
from ucpof.llm.prompts import Prompts
from ucpof.llm.scorer import Scorer
from ucpof.model.embedder import FineTunedWeights
from ucpof.model.head import Head
from ucpof.model.onnx_encoder import ExportedEmbedder
from ucpof.model.passages import searched_from
from ucpof.scoring.arrays import Ints, Vectors
from ucpof.tasks import Task
from ucpof.training.fingerprints import answers_fingerprint, digest, examples_fingerprint, prompts_fingerprint
from ucpof.training.trace_set import TraceSet


@dataclass(frozen=True)
class Audits:
    """What audits fitted. It holds for the classifier whose `answers_fingerprint` this is."""

    fingerprint: str = ""
    calidist: CaliDist | None = None
    verifier: Verifier | None = None

    @property
    def fitted(self) -> tuple[CaliDist | None, Verifier | None]:
        return self.calidist, self.verifier


@dataclass(frozen=True)
class Speeds:
    """Seconds, as fitting measured them: to embed a text, and for the language model to run a token."""

    text: float
    token: float = 0.0


@dataclass(frozen=True)
class History:
    """Hashes of the texts whose past limits them as evidence.

    Some were `used_for_fitting` the weights. `measured` has each validation set so far, and the `selected`
    texts are what was left of a set that lost others by choice. The `removed` ones are no examples any
    more, but the embedder was tuned on them.
    """

    used_for_fitting: tuple[str, ...] = ()
    measured: tuple[tuple[str, ...], ...] = ()
    selected: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sampled:
    """A row of a sheet's random slice. `row_id` tells it from other rows with the same text."""

    text: str
    label: Target
    row_id: str


@dataclass(frozen=True)
class LlmAnswer:
    """An unlabelled text, and the language model's calibrated scores for some labels, with a mean of 0."""

    text: str
    labels: tuple[Label, ...]
    scores: tuple[float, ...]


@dataclass(frozen=True)
class OtherTexts:
    """The texts that a classifier keeps beside its examples. None is ever a shot or a neighbor.

    `unlabelled` are those that it self-trains on, and the language model has `answered` some of them.
    Those `out_of_scope` were marked as fitting no label. The `sampled` rows were drawn at random for a
    sheet and labelled there, and are only ever measured on.
    """

    unlabelled: tuple[str, ...] = ()
    answered: tuple[LlmAnswer, ...] = ()
    out_of_scope: tuple[str, ...] = ()
    sampled: tuple[Sampled, ...] = ()

    @property
    def learnt(self) -> tuple[tuple[str, ...], ...]:
        """Those that shape the prior."""
        return self.unlabelled, self.out_of_scope


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The part that a person may want to read, and whose size does not depend on the examples.

    `declared` are the labels that the user listed, which stay when their last example goes.
    `text_columns`, `label_column` and `label_separator` are what fitting was told. In multiple choice there
    are no `labels`, and a shot's label is a position in `prompts.canaries`. `notes` are the part of `summary`
    that is about the input. `tuned_temperature` and `tuned_offset` are the prior's, kept because a tuned
    embedder's own examples cannot measure them again.
    """

    config: Config
    model: ModelInfo | None
    labels: tuple[LabelSpec, ...]
    declared: tuple[Label, ...]
    shots: tuple[Example, ...]
    prompts: Prompts
    policy: Policy
    summary: str
    notes: tuple[str, ...] = ()
    speeds: Speeds | None = None
    tuned_temperature: float = 1.0
    tuned_offset: float = 0.0
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    label_separator: str | None = None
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
    prior: Head
    trace_set: TraceSet
    tuned: FineTunedWeights | None = None
    exported: ExportedEmbedder | None = None
    history: History = field(default_factory=History)
    other_texts: OtherTexts = field(default_factory=OtherTexts)
    unlabelled_vectors: Vectors = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    unlabelled_leading: Vectors = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    unlabelled_neighbors: Ints = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    batch: tuple[str, ...] = ()

    @property
    def uses_embedder(self) -> bool:
        return self.prior.centroids.size > 0

    @property
    def uses_language_model(self) -> bool:
        return self.model is not None and self.policy.fast_lane != 0

    @property
    def error_guarantee(self) -> float | None:
        """The risk bound, while it is in force."""
        bound, trace_set = self.config.abstention.max_error, self.trace_set
        if not bound or self.policy.abstention in (None, ABSTAIN_ALWAYS) or self.staleness:
            return None
        # Only an earlier release can have granted it with that many rows left out.
        return bound if trace_set.left_out <= bound * len(trace_set.traces) else None

    @cached_property
    def lasting_history(self) -> History:
        """What must outlive the present traces: their set, and the sets that `add` has taken rows from."""
        trace_set, history = self.trace_set, self.history
        examples = {text_hash(example.text) for example in self.examples}
        examples.update(map(text_hash, self.other_texts.out_of_scope))
        traced, selected = tuple(sorted(set(trace_set.hashes))), set(history.selected)
        measured = history.measured
        if trace_set.source == "examples":
            selected |= examples if self.examples and not examples.issuperset(traced) else set()
        else:
            measured = tuple(dict.fromkeys([*measured, traced]))
            known = LabelFinder(self.labels)
            lost_a_label = self.labels and not all(
                map(known.knows, set(map(trace_set.target, trace_set.traces)))
            )
            selected.update(traced if lost_a_label else ())
        selected.update(key for rows in measured if not examples.isdisjoint(rows) for key in rows)
        return replace(history, measured=measured, selected=tuple(sorted(selected)))

    @cached_property
    def task(self) -> Task:
        return self.scorer.task.under(self.config)

    @cached_property
    def searched_from(self) -> float:
        """The size over which a text is classified by its most relevant sentences."""
        return searched_from([example.text for example in self.examples], self.config.text)

    @cached_property
    def prompts_fingerprint(self) -> str:
        return prompts_fingerprint(
            self.config, self.labels, self.prompts, self.model.top_k if self.model else 0
        )

    @cached_property
    def examples_fingerprint(self) -> str:
        return examples_fingerprint(
            self.config,
            self.examples,
            self.leading_features,
            self.exported or self.tuned,
            self.other_texts.learnt,
        )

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
        traced = {at for trace in self.trace_set.traces for at in self.task.positions(trace.label)}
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
        if self.lasting_history.selected != self.history.selected:
            changed += ". Rows that it was measured on are gone, so a guarantee needs new --validation rows"
        return f"{changed}. Run `ucpof refit` on the folder."

    @property
    def current_summary(self) -> str:
        """`summary`, and what an edit can change: the guarantee, or that a refit is due."""
        guarantee = self.error_guarantee and (
            f"At 90% confidence, at most {self.error_guarantee * 100:g}% of accepted answers are wrong, on "
            "texts like the traced ones."
        )
        return "\n".join(filter(None, [self.summary, guarantee or self.staleness]))

    def with_source(self, trace_set: TraceSet) -> TraceSet:
        """Rows that fitted the weights are not fresh, however often they are traced again."""
        used = set(self.history.used_for_fitting)
        again = trace_set.source == "recorded" and 2 * sum(key in used for key in trace_set.hashes) > len(
            trace_set.traces
        )
        return replace(trace_set, source="validation") if again else trace_set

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

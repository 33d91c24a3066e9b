"""A model together with the texts that it learnt from, and what was measured of it."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import PositiveFloat

from ucpof.config import Config, with_overrides
from ucpof.data.labels import Label, LabelSpec
from ucpof.data.texts import MIN_BATCH_TEXTS, batch_texts, normalize, text_hash
from ucpof.inference.pipeline import Pipeline
from ucpof.model.embedder import Embedder
from ucpof.model.model import Model
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.scorer import Rules
from ucpof.scoring.calibration import ABSTAIN_ALWAYS
from ucpof.tasks import Task
from ucpof.training.data import History, TrainingData
from ucpof.training.fingerprints import answers_fingerprint, digest, examples_fingerprint, prompts_fingerprint
from ucpof.training.trace_set import TraceSet

if TYPE_CHECKING:
    from ucpof.llm.fitted import FittedLlm
    from ucpof.llm.language_model import LanguageModel


logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Audits:
    """The fields of the `CaliDist` and `Verifier` that audits fitted, for this `answers_fingerprint`."""

    fingerprint: str = ""
    calidist: dict[str, float] | None = None
    verifier: dict[str, float] | None = None

    def __bool__(self) -> bool:
        return bool(self.calidist or self.verifier)


@dataclass(frozen=True)
class Columns:
    """What a fit was told about its table. Later tables are read alike."""

    texts: tuple[str, ...] = ()
    label: str | None = None
    label_separator: str | None = None


@dataclass(frozen=True)
class Speeds:
    """Seconds, as fitting measured them: to embed a text, to run a token, and for the student's answer."""

    text: float
    token: float = 0.0
    student: float = 0.0


@dataclass(frozen=True)
class ExpectedRates:
    """What serving should see if its texts resemble the `texts` traces."""

    trigger_rate: float
    abstention_rate: float
    skip_rate: float
    tokens_per_text: float
    texts: int


@dataclass(frozen=True, kw_only=True)
class Record:
    """What a fit noted down.

    `declared` are the labels that the user listed, which stay when their last example goes. `notes` are the
    part of `summary` that tuning leaves as it is. The head's temperature and offset are kept because a
    fine-tuned embedder's own examples cannot measure them again. `old_defaults` are the settings that still
    have the default of the release that fitted it, which a refit replaces.
    """

    declared: tuple[Label, ...] = ()
    summary: str = ""
    notes: tuple[str, ...] = ()
    speeds: Speeds | None = None
    head_temperature: PositiveFloat = 1.0
    head_offset: float = 0.0
    old_defaults: tuple[str, ...] = ()
    columns: Columns = field(default_factory=Columns)
    audits: Audits = field(default_factory=Audits)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted(Record):
    """`idle_llm` is a language model that tuning has turned off, and can turn on again.

    Two fields are never saved: the texts of a `batch` to calibrate on, and the `manifest` that was read.
    """

    model: Model
    data: TrainingData = field(default_factory=TrainingData)
    trace_set: TraceSet
    history: History = field(default_factory=History)
    idle_llm: "FittedLlm | None" = None
    batch: tuple[str, ...] = ()
    manifest: bytes | None = None

    @classmethod
    def of(cls, model: Model) -> Self:
        """A model alone, with no text and nothing measured."""
        return cls(model=model, trace_set=TraceSet("examples", "", "", model.scorer, ())).as_measured()

    @property
    def config(self) -> Config:
        return self.model.config

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def labels(self) -> tuple[LabelSpec, ...]:
        return self.model.labels

    @property
    def rules(self) -> Rules:
        return self.model.rules

    @property
    def known_llm(self) -> "FittedLlm | None":
        return self.model.llm or self.idle_llm

    def with_model(self, **changes: Any) -> Self:
        return replace(self, model=replace(self.model, **changes))

    def with_rules(self, rules: Rules) -> Self:
        """Rules without a policy turn the language model off."""
        llm = self.known_llm
        llm = llm and replace(llm, policy=rules.policy or llm.policy.untuned())
        used, idle = (llm, None) if rules.policy else (None, llm)
        return replace(self.with_model(calibration=rules.calibration, llm=used), idle_llm=idle)

    def with_overrides(self, overrides: Mapping[str, Any], *, saved: bool = False) -> Self:
        """The same classifier, with changes to where its models run."""
        return self.with_model(config=with_overrides(self.config, overrides, saved=saved))

    def as_measured(self) -> Self:
        """With its traces marked as holding for it as it is now."""
        now = replace(self.trace_set, prompts=self.prompts_fingerprint, examples=self.examples_fingerprint)
        return replace(self, trace_set=now)

    def for_batch(self, texts: Iterable[str]) -> Self:
        """`texts` are read only under batch calibration."""
        sample = batch_texts(texts) if self.config.decision.method.probes == "batch" else []
        return replace(self, batch=tuple(sample)) if len(sample) >= MIN_BATCH_TEXTS else self

    async def open(
        self, *, embedder: Embedder | None = None, language_model: "LanguageModel | None" = None
    ) -> Pipeline:
        """As `Pipeline.open`, with its examples to retrieve."""
        index = await asyncio.to_thread(ExampleIndex, self.data.examples, self.data.vectors)
        return await Pipeline.open(self.model, index, embedder=embedder, language_model=language_model)

    async def ready(self) -> Pipeline:
        """With the models open that every text needs, so that a failure to load is never blamed on a text."""
        self.warn_if_void()
        alone = self.model.student and self.model.student.threshold == 0
        pipeline = await (self.with_model(encoder=None) if alone else self).open()
        try:
            if self.model.llm and self.model.llm.policy.fast_lane is None:
                await pipeline.passes()
            return await pipeline.calibrated_on(self.batch)
        except BaseException:
            await pipeline.aclose()
            raise

    def warn_if_void(self) -> None:
        if self.lapsed:
            logger.warning("%s", self.lapsed)

    @cached_property
    def prompts_fingerprint(self) -> str:
        return prompts_fingerprint(self.model, self.known_llm)

    @cached_property
    def examples_fingerprint(self) -> str:
        return examples_fingerprint(self.model, self.data)

    @cached_property
    def answers_fingerprint(self) -> str:
        """Changes whenever a label or confidence could, and not with where the models run."""
        return answers_fingerprint(
            self.prompts_fingerprint, self.examples_fingerprint, self.model, self.known_llm
        )

    @cached_property
    def fingerprint(self) -> str:
        """Also changes with what abstains, and with the groups."""
        rule, groups = self.model.calibration.abstention, list(self.model.groups.items())
        limits = [rule.confidence, rule.centroid_similarity] if rule else None
        return digest(self.answers_fingerprint, limits, *[groups] * bool(groups))

    @property
    def valid_audits(self) -> Audits:
        holds = self.audits.fingerprint == self.answers_fingerprint
        return self.audits if holds else Audits(self.answers_fingerprint)

    @property
    def error_guarantee(self) -> float | None:
        """The risk bound, while it is in force."""
        has_rule = self.model.calibration.abstention not in (None, ABSTAIN_ALWAYS)
        holds = has_rule and not (self.staleness or self.trace_set.why_no_guarantee)
        return self.config.abstention.max_error if holds else None

    @cached_property
    def seen(self) -> frozenset[str]:
        """The hashes of all texts that it has learnt from, with or without their labels."""
        others = self.data.other_texts
        hashes = map(text_hash, (*others.unlabelled, *(each.text for each in others.taught)))
        return self.data.learnt.union(self.history.removed, self.data.omitted.others, hashes)

    @cached_property
    def traced_texts(self) -> frozenset[str]:
        return frozenset(normalize(trace.text) for trace in self.trace_set.traces)

    @property
    def untested_labels(self) -> str | None:
        """A warning where there is a risk bound, and labels that no measured row has."""
        traced = {at for trace in self.trace_set.traces for at in self.task.positions(trace.label)}
        missing = [repr(spec.label) for at, spec in enumerate(self.labels) if at not in traced]
        if not (missing and traced and self.config.abstention.max_error):
            return None
        return (
            f"No measured row has the label {', '.join(missing[:5])}{' and others' * (len(missing) > 5)}. "
            "The error guarantee holds only if such texts are as rare in use."
        )

    @cached_property
    def expected_rates(self) -> ExpectedRates | None:
        if not (predictions := self.trace_set.replay(self.rules)):
            return None
        columns = [[p.reflected, p.abstained, p.uncertainty is None, p.tokens] for p in predictions]
        reflected, abstained, skipped, tokens = np.mean(columns, axis=0).tolist()
        return ExpectedRates(reflected, abstained, skipped, tokens, len(predictions))

    @property
    def staleness(self) -> str | None:
        """What needs refitting since the examples were changed, if anything does."""
        if self.trace_set.prompts != self.prompts_fingerprint:
            changed = "The labels or gold shots have changed since the classifier was measured"
        elif self.trace_set.examples != self.examples_fingerprint:
            changed = "The examples have changed since the classifier was measured"
        else:
            return None
        if max_error := self.config.abstention.max_error:
            changed += f", so the guarantee of at most {max_error * 100:g}% errors no longer holds"
        return f"{changed}. Refit it."

    @property
    def lapsed(self) -> str | None:
        """Why the error guarantee that its settings ask for is not in force."""
        if not self.config.abstention.max_error:
            return None
        flaw = self.trace_set.why_no_guarantee
        return " ".join(filter(None, [self.staleness, flaw and f"It has no error guarantee. {flaw}"])) or None

    @property
    def current_summary(self) -> str:
        """`summary`, and what an edit can change: the guarantee, or that a refit is due."""
        guarantee = self.error_guarantee and (
            f"At 90% confidence, at most {self.error_guarantee * 100:g}% of accepted answers are wrong, on "
            "texts like the measured ones."
        )
        return "\n".join(filter(None, [self.summary, guarantee or self.lapsed or self.staleness]))

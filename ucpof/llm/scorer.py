"""From measurements to predictions. Serving, fitting and replay all decide here, so they cannot differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ucpof.data.labels import Label
from ucpof.data.measurements import FirstPass, HeadResult, Reflection, Trace
from ucpof.data.prediction import Prediction
from ucpof.llm.calibration import MEAN, Penalty, baseline, label_scores
from ucpof.llm.gate import entropy, triggers
from ucpof.llm.policy import UNFITTED, Policy, TraceTable
from ucpof.scoring.arrays import Floats
from ucpof.scoring.decision import Cutoff, Decision, Evidence, Weights
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.tasks import SINGLE_LABEL, Task


@dataclass(frozen=True)
class Scorer:
    """`content_free` and `probes` have the first prompt's scores of all labels, the same for every text.

    Where there are `probes`, the first pass's baseline comes from them.
    """

    labels: tuple[Label, ...]
    end_token: bool
    content_free: tuple[LabelLogprobs, ...]
    probes: tuple[LabelLogprobs, ...] = ()
    penalty: Penalty = MEAN
    calibrated: bool = True
    task: Task = SINGLE_LABEL

    @cached_property
    def _baseline(self) -> Floats:
        if not self.calibrated:
            return np.zeros(len(self.labels))
        return self.task.evidence.per_label(
            baseline(self.probes or self.content_free, self.end_token, self.penalty)
        )

    @cached_property
    def _untuned(self) -> "Scorer":
        return self.with_alpha(1.0)

    def with_alpha(self, alpha: float) -> "Scorer":
        return replace(self, penalty=replace(self.penalty, alpha=alpha))

    def labels_of(self, first: HeadResult) -> Sequence[Label]:
        return self.task.candidates(self.labels, first.choices if isinstance(first, FirstPass) else ())

    def evidence(self, passes: Sequence[tuple[HeadResult, Reflection | None]]) -> Evidence:
        return self.task.evidence.stack([self._terms(first, reflection) for first, reflection in passes])

    def table(self, traces: Sequence[Trace]) -> TraceTable:
        return TraceTable(
            truth=self.task.evidence.truth([trace.label for trace in traces]),
            entropy=np.array([_entropy(trace.first) for trace in traces]),
            centroid_similarity=np.array([trace.first.centroid_similarity for trace in traces]),
            first=self.evidence([(trace.first, None) for trace in traces]),
            reflected=self.evidence([(trace.first, trace.reflection) for trace in traces]),
            can_reflect=all(trace.reflection for trace in traces),
        )

    def first_answer(
        self, first: FirstPass, weights: Weights, cutoff: Cutoff | None = None
    ) -> tuple[int, float]:
        """ŷ and its LSFU."""
        decision, uncertainty = self._first(first, weights, cutoff)
        return int(decision.answers[0]), uncertainty

    def skips(self, first: HeadResult, policy: Policy) -> bool:
        """Whether this text takes the fast lane."""
        return bool(policy.skips(np.array([first.prior]), self.task.evidence)[0])

    def by_prior(self, first: HeadResult, policy: Policy) -> Decision:
        return self.task.evidence.by_prior(np.array([first.prior]), policy.prior_temperature, policy.cutoff)

    def triggers(self, first: FirstPass, policy: Policy) -> bool:
        """Whether the gate sends this text on to reflection."""
        return bool(triggers(self.first_answer(first, policy.first, policy.cutoff)[1], policy.threshold))

    def shown_answer(self, first: FirstPass, kind: str) -> int:
        """What reflection is told. Nothing fitted goes into it, so that traces outlive the weights and α."""
        return self._untuned.first_answer(first, UNFITTED[kind].first)[0]

    def predict(self, first: HeadResult, reflection: Reflection | None, policy: Policy) -> Prediction:
        """Builds the prediction. A bare `PriorResult` means that the language model was skipped."""
        if isinstance(first, FirstPass):
            at_first, uncertainty = self._first(first, policy.first, policy.cutoff)
            weights = policy.reflected if reflection else policy.first
            decision = self.evidence([(first, reflection)]).decide(weights, policy.cutoff)
            tokens = self.tokens(first, reflection, policy)
        else:
            at_first = decision = self.by_prior(first, policy)
            uncertainty, tokens = None, 0
        labels, code = self.labels_of(first), int(decision.answers[0])
        ranked = sorted(self.task.positions(code), key=lambda at: -decision.probabilities[0, at])
        return Prediction(
            label=labels[decision.best[0]],
            labels=None if self.task.has_one_answer else tuple(labels[at] for at in ranked),
            confidence=float(decision.confidence[0]),
            probabilities=dict(zip(labels, decision.probabilities[0].tolist(), strict=True)),
            uncertainty=uncertainty,
            reflected=reflection is not None,
            first_label=labels[at_first.best[0]],
            neighbors=reflection.neighbors if reflection else (),
            abstained=bool(policy.abstains(decision.confidence, np.array([first.centroid_similarity]))[0]),
            truncated=first.truncated,
            tokens=tokens,
        )

    def tokens(self, first: HeadResult, reflection: Reflection | None, policy: Policy) -> int:
        """What serving runs. A trace may have measured more."""
        if not isinstance(first, FirstPass):
            return 0
        scored = [first.logprobs, *first.probes]
        if reflection:
            scored.append(reflection.logprobs)
            scored += filter(None, [reflection.added_logprobs]) if policy.needs_added_logprobs else ()
            scored += reflection.content_free if policy.needs_content_free else ()
        ends = self.task.scores_end(first, self.end_token)
        return sum(logprobs.tokens - (0 if ends else logprobs.end_tokens) for logprobs in scored)

    def _first(self, first: FirstPass, weights: Weights, cutoff: Cutoff | None) -> tuple[Decision, float]:
        evidence = self.evidence([(first, None)])
        decision = evidence.decide(weights, cutoff)
        return decision, float(evidence.uncertainty(np.array([_entropy(first)]), decision)[0])

    def _terms(
        self, first: HeadResult, reflection: Reflection | None
    ) -> tuple[Sequence[float], Sequence[int], list[Floats]]:
        if not isinstance(first, FirstPass):
            return first.prior, [int(np.argmax(first.prior))], []
        candidates = list(first.shortlist + (reflection.added if reflection else ()))
        rule = self.task.scores_end(first, self.end_token), self.penalty
        scored = filter(None, [first.logprobs, reflection.added_logprobs if reflection else None])
        per_label = self.task.evidence.per_label
        scores = np.concatenate([per_label(label_scores(logprobs, *rule)) for logprobs in scored])
        terms = [np.pad(scores, (0, len(candidates) - len(scores)))]  # What has no weight was not read.
        if first.probes:
            terms.append(baseline(first.probes, *rule))
        elif self.task.shares_labels:
            terms.append(self._baseline[candidates])
        if reflection:
            terms.append(per_label(label_scores(reflection.logprobs, *rule)))
            if reflection.content_free:
                terms.append(per_label(baseline(reflection.content_free, *rule)))
        return first.prior, candidates, terms


def _entropy(first: HeadResult) -> float:
    return entropy(first.logprobs.top) if isinstance(first, FirstPass) else 0.0

"""From measurements to predictions. Serving, fitting and replay all decide here, so they cannot differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ucpof.data.labels import Label
from ucpof.data.measurements import FirstPass, PriorResult, Reflection, Trace
from ucpof.data.prediction import Prediction
from ucpof.scoring.arrays import Floats
from ucpof.scoring.calibration import MEAN, Penalty, baseline, label_scores
from ucpof.scoring.decision import Evidence, Weights, by_prior, decide, pick
from ucpof.scoring.gate import entropy, lsfu, triggers
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.scoring.policy import UNFITTED, Policy, TraceTable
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
        return baseline(self.probes or self.content_free, self.end_token, self.penalty)

    @cached_property
    def _untuned(self) -> "Scorer":
        return self.with_alpha(1.0)

    def with_alpha(self, alpha: float) -> "Scorer":
        return replace(self, penalty=replace(self.penalty, alpha=alpha))

    def labels_of(self, first: PriorResult) -> Sequence[Label]:
        return self.task.candidates(self.labels, first.choices if isinstance(first, FirstPass) else ())

    def evidence(self, passes: Sequence[tuple[PriorResult, Reflection | None]]) -> Evidence:
        return Evidence.stack([self._terms(first, reflection) for first, reflection in passes])

    def table(self, traces: Sequence[Trace]) -> TraceTable:
        return TraceTable(
            truth=np.array([trace.label for trace in traces]),
            entropy=np.array([_entropy(trace.first) for trace in traces]),
            centroid_similarity=np.array([trace.first.centroid_similarity for trace in traces]),
            first=self.evidence([(trace.first, None) for trace in traces]),
            reflected=self.evidence([(trace.first, trace.reflection) for trace in traces]),
            can_reflect=all(trace.reflection for trace in traces),
        )

    def first_answer(self, first: FirstPass, weights: Weights) -> tuple[int, float]:
        """ŷ and its LSFU."""
        evidence = self.evidence([(first, None)])
        answers = decide(evidence, weights).answers
        uncertainty = lsfu(np.array([_entropy(first)]), pick(evidence.prior, answers))
        return int(answers[0]), float(uncertainty[0])

    def triggers(self, first: FirstPass, policy: Policy) -> bool:
        """Whether the gate sends this text on to reflection."""
        return bool(triggers(self.first_answer(first, policy.first)[1], policy.threshold))

    def shown_answer(self, first: FirstPass, kind: str) -> int:
        """What reflection is told. Nothing fitted goes into it, so that traces outlive the weights and α."""
        return self._untuned.first_answer(first, UNFITTED[kind].first)[0]

    def predict(self, first: PriorResult, reflection: Reflection | None, policy: Policy) -> Prediction:
        """Builds the prediction. A bare `PriorResult` means that the language model was skipped."""
        if isinstance(first, FirstPass):
            first_answer, uncertainty = self.first_answer(first, policy.first)
            weights = policy.reflected if reflection else policy.first
            decision = decide(self.evidence([(first, reflection)]), weights)
            tokens = self.tokens(first, reflection, policy)
        else:
            decision = by_prior(np.array([first.prior]), policy.prior_temperature)
            first_answer, uncertainty, tokens = decision.answers[0], None, 0
        labels = self.labels_of(first)
        return Prediction(
            label=labels[decision.answers[0]],
            confidence=float(decision.confidence[0]),
            probabilities=dict(zip(labels, decision.probabilities[0].tolist(), strict=True)),
            uncertainty=uncertainty,
            reflected=reflection is not None,
            first_label=labels[first_answer],
            neighbors=reflection.neighbors if reflection else (),
            abstained=bool(policy.abstains(decision.confidence, np.array([first.centroid_similarity]))[0]),
            truncated=first.truncated,
            tokens=tokens,
        )

    def tokens(self, first: PriorResult, reflection: Reflection | None, policy: Policy) -> int:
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

    def _terms(
        self, first: PriorResult, reflection: Reflection | None
    ) -> tuple[Sequence[float], Sequence[int], list[Floats]]:
        if not isinstance(first, FirstPass):
            return first.prior, [int(np.argmax(first.prior))], []
        candidates = list(first.shortlist + (reflection.added if reflection else ()))
        rule = self.task.scores_end(first, self.end_token), self.penalty
        scored = filter(None, [first.logprobs, reflection.added_logprobs if reflection else None])
        scores = np.concatenate([label_scores(logprobs, *rule) for logprobs in scored])
        terms = [np.pad(scores, (0, len(candidates) - len(scores)))]  # What has no weight was not read.
        if first.probes:
            terms.append(baseline(first.probes, *rule))
        elif self.task.shares_labels:
            terms.append(self._baseline[candidates])
        if reflection:
            terms.append(label_scores(reflection.logprobs, *rule))
            if reflection.content_free:
                terms.append(baseline(reflection.content_free, *rule))
        return first.prior, candidates, terms


def _entropy(first: PriorResult) -> float:
    return entropy(first.logprobs.top) if isinstance(first, FirstPass) else 0.0

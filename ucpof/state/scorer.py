"""From measurements to predictions. Serving, fitting and replay all decide here, so they cannot differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ucpof.data.labels import Label
from ucpof.data.measurements import FirstPass, PriorResult, Reflection, Trace
from ucpof.data.prediction import Prediction
from ucpof.scoring.arrays import Floats
from ucpof.scoring.calibration import baseline, label_scores
from ucpof.scoring.decision import Evidence, Weights, by_prior, decide, pick
from ucpof.scoring.gate import entropy, lsfu
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.scoring.outcomes import TraceTable
from ucpof.scoring.penalties import MEAN, Penalty
from ucpof.scoring.policy import UNFITTED, Policy


@dataclass(frozen=True)
class Scorer:
    """`content_free` and `probes` have the first prompt's readings of all labels, the same for every text.

    Where there are `probes`, the first pass's baseline comes from them.
    """

    labels: tuple[Label, ...]
    end_token: bool
    content_free: tuple[LabelLogprobs, ...]
    probes: tuple[LabelLogprobs, ...] = ()
    penalty: Penalty = MEAN
    calibrated: bool = True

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

    def labels_of(self, first: PriorResult) -> tuple[Label, ...]:
        return first.choices if isinstance(first, FirstPass) and first.choices else self.labels

    def evidence(self, passes: Sequence[tuple[FirstPass, Reflection | None]]) -> Evidence:
        return Evidence.stack([self._terms(first, reflection) for first, reflection in passes])

    def table(self, traces: Sequence[Trace]) -> TraceTable:
        return TraceTable(
            truth=np.array([trace.label for trace in traces]),
            entropy=np.array([entropy(trace.first.reading.top) for trace in traces]),
            familiarity=np.array([trace.first.familiarity for trace in traces]),
            first=self.evidence([(trace.first, None) for trace in traces]),
            reflected=self.evidence([(trace.first, trace.reflection) for trace in traces]),
            can_reflect=all(trace.reflection for trace in traces),
        )

    def first_answer(self, first: FirstPass, weights: Weights) -> tuple[int, float]:
        """ŷ and its LSFU."""
        evidence = self.evidence([(first, None)])
        answers = decide(evidence, weights).answers
        uncertainty = lsfu(np.array([entropy(first.reading.top)]), pick(evidence.prior, answers))
        return int(answers[0]), float(uncertainty[0])

    def shown_answer(self, first: FirstPass, kind: str) -> int:
        """What reflection is told. Nothing fitted goes into it, so that traces outlive the weights and α."""
        return self._untuned.first_answer(first, UNFITTED[kind].first)[0]

    def predict(self, first: PriorResult, reflection: Reflection | None, policy: Policy) -> Prediction:
        """A mere glance is a text that took the fast lane."""
        if isinstance(first, FirstPass):
            first_answer, uncertainty = self.first_answer(first, policy.first)
            weights = policy.reflected if reflection else policy.first
            decision = decide(self.evidence([(first, reflection)]), weights)
            tokens = self.tokens(first, reflection, policy)
        else:
            decision = by_prior(np.array([first.prior]))
            first_answer, uncertainty, tokens = decision.answers[0], None, 0
        rule, labels = policy.abstention, self.labels_of(first)
        return Prediction(
            label=labels[decision.answers[0]],
            confidence=float(decision.confidence[0]),
            probabilities=dict(zip(labels, decision.probabilities[0].tolist(), strict=True)),
            uncertainty=uncertainty,
            reflected=reflection is not None,
            first_label=labels[first_answer],
            neighbors=reflection.neighbors if reflection else (),
            abstained=bool(rule and rule.abstains(decision.confidence, np.array([first.familiarity]))[0]),
            truncated=first.truncated,
            tokens=tokens,
        )

    def tokens(self, first: FirstPass, reflection: Reflection | None, policy: Policy) -> int:
        """What serving runs. A trace has measured more: every end token and content-free text."""
        readings = [first.reading, *first.probes]
        if reflection:
            readings.append(reflection.reading)
            readings += filter(None, [reflection.added_reading]) if policy.needs_added_reading else ()
            readings += reflection.content_free if policy.needs_content_free else ()
        ends = self.scores_end(first)
        return sum(reading.tokens - (0 if ends else reading.end_tokens) for reading in readings)

    def scores_end(self, first: FirstPass) -> bool:
        """A multiple-choice row has measured its end tokens only if its own choices need them."""
        return bool(first.reading.ends) if first.choices else self.end_token

    def _terms(
        self, first: FirstPass, reflection: Reflection | None
    ) -> tuple[Sequence[float], Sequence[int], list[Floats]]:
        candidates = list(first.shortlist + (reflection.added if reflection else ()))
        rule = self.scores_end(first), self.penalty
        readings = filter(None, [first.reading, reflection.added_reading if reflection else None])
        scores = np.concatenate([label_scores(reading, *rule) for reading in readings])
        terms = [np.pad(scores, (0, len(candidates) - len(scores)))]  # What has no weight was not read.
        if not first.choices:
            terms.append(self._baseline[candidates])
        elif first.probes:
            terms.append(baseline(first.probes, *rule))
        if reflection:
            terms.append(label_scores(reflection.reading, *rule))
            if reflection.content_free:
                terms.append(baseline(reflection.content_free, *rule))
        return first.prior, candidates, terms

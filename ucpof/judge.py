"""From measurements to predictions. Serving, fitting and replay all decide here, so they cannot differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ucpof.labels import Label
from ucpof.measurements import FirstPass, Reflection, Trace
from ucpof.prediction import Prediction
from ucpof.scoring.arrays import Floats
from ucpof.scoring.calibration import baseline, label_scores
from ucpof.scoring.decision import Evidence, Weights, decide, pick
from ucpof.scoring.outcomes import Table
from ucpof.scoring.policy import UNFITTED, Policy
from ucpof.scoring.reading import Reading
from ucpof.scoring.uncertainty import entropy, lsfu


@dataclass(frozen=True)
class Judge:
    """`content_free` has the first prompt's readings of all labels, which are the same for every text."""

    labels: tuple[Label, ...]
    end_token: bool
    content_free: tuple[Reading, ...]

    @cached_property
    def _baseline(self) -> Floats:
        return baseline(self.content_free, self.end_token)

    def evidence(self, passes: Sequence[tuple[FirstPass, Reflection | None]]) -> Evidence:
        return Evidence.stack([self._terms(first, reflection) for first, reflection in passes])

    def table(self, traces: Sequence[Trace]) -> Table:
        return Table(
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
        """What reflection is told. It comes from the unfitted weights, so that traces outlive fitted ones."""
        return self.first_answer(first, UNFITTED[kind].first)[0]

    def predict(self, first: FirstPass, reflection: Reflection | None, policy: Policy) -> Prediction:
        first_answer, uncertainty = self.first_answer(first, policy.first)
        decision = decide(
            self.evidence([(first, reflection)]), policy.reflected if reflection else policy.first
        )
        rule = policy.abstention
        return Prediction(
            label=self.labels[decision.answers[0]],
            confidence=float(decision.confidence[0]),
            probabilities=dict(zip(self.labels, decision.probabilities[0].tolist(), strict=True)),
            uncertainty=uncertainty,
            reflected=reflection is not None,
            first_label=self.labels[first_answer],
            neighbors=reflection.neighbors if reflection else (),
            abstained=bool(rule and rule.abstains(decision.confidence, np.array([first.familiarity]))[0]),
            truncated=first.truncated,
            tokens=self.tokens(first, reflection, policy),
        )

    def tokens(self, first: FirstPass, reflection: Reflection | None, policy: Policy) -> int:
        """What serving runs. A trace has measured more: every end token and content-free text."""
        readings = [first.reading]
        if reflection:
            readings += filter(None, [reflection.added_reading, reflection.reading])
            readings += reflection.content_free if policy.needs_content_free else ()
        return sum(reading.tokens - (0 if self.end_token else reading.end_tokens) for reading in readings)

    def _terms(
        self, first: FirstPass, reflection: Reflection | None
    ) -> tuple[Sequence[float], Sequence[int], list[Floats]]:
        candidates = list(first.shortlist + (reflection.added if reflection else ()))
        readings = filter(None, [first.reading, reflection.added_reading if reflection else None])
        scores = np.concatenate([label_scores(reading, self.end_token) for reading in readings])
        terms = [scores, self._baseline[candidates]]
        if reflection:
            terms.append(label_scores(reflection.reading, self.end_token))
            if reflection.content_free:
                terms.append(baseline(reflection.content_free, self.end_token))
        return first.prior, candidates, terms

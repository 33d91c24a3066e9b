"""From the passes' raw scores to a calibrated decision, and the gate's verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ucpof.config.methods import MEAN, UNPENALISED, Penalty
from ucpof.data.measurements import FirstPass, HeadResult, Reflection, Trace
from ucpof.data.prediction import Prediction
from ucpof.llm.calibration import baseline, label_scores
from ucpof.llm.evidence import Evidence, MultiLabelEvidence, Weights
from ucpof.llm.gate import entropy, triggers
from ucpof.llm.policy import UNFITTED, Policy, TraceTable
from ucpof.model.scorer import Rules, Scorer
from ucpof.scoring.arrays import Floats
from ucpof.scoring.decision import MIN_NO_LABEL, NO_FIT, Cutoff, Decision
from ucpof.scoring.logprobs import LabelLogprobs

# The prior of fitting no label, where the model answers so and the head has never met such a text.
_UNLEARNT_NO_LABEL = 0.1


@dataclass(frozen=True)
class LlmScorer(Scorer):
    """`content_free` and `probes` have the first prompt's scores of all labels, the same for every text.

    Where there are `probes`, the first pass's baseline comes from them.
    """

    end_token: bool = False
    content_free: tuple[LabelLogprobs, ...] = ()
    probes: tuple[LabelLogprobs, ...] = ()
    penalty: Penalty = MEAN
    calibrated: bool = True

    @property
    def _evidence(self) -> type[Evidence]:
        return Evidence if self.task.has_one_answer else MultiLabelEvidence

    @cached_property
    def _baseline(self) -> Floats:
        if not self.calibrated:
            return np.zeros(len(self.labels) + 1)
        return self._evidence.per_label(
            baseline(self.probes or self.content_free, self.end_token, self.penalty)
        )

    @cached_property
    def _untuned(self) -> "LlmScorer":
        return self.with_alpha(1.0)

    @property
    def knows_lengths(self) -> bool:
        """Whether it has scored the labels' tokens, and nothing else. A chat prompt offers one more name."""
        scored = self.content_free
        return bool(scored) and (not self.task.shares_labels or len(scored[0].labels) == len(self.labels))

    def scores_like(self, other: Scorer) -> bool:
        return isinstance(other, LlmScorer) and (self.end_token, self.penalty) == (
            other.end_token,
            other.penalty,
        )

    def with_alpha(self, alpha: float) -> "LlmScorer":
        return replace(self, penalty=replace(self.penalty, alpha=alpha))

    def evidence(self, passes: Sequence[tuple[HeadResult, Reflection | None]]) -> Evidence:
        return self._evidence.stack([self._terms(first, reflection) for first, reflection in passes])

    def table(self, traces: Sequence[Trace], from_examples: bool = False) -> TraceTable:
        asked = [isinstance(trace.first, FirstPass) for trace in traces]
        return TraceTable(
            **vars(super().table(traces, from_examples)),
            entropy=np.array([_entropy(trace.first) for trace in traces]),
            first=self.evidence([(trace.first, None) for trace in traces]),
            reflected=self.evidence([(trace.first, trace.reflection) for trace in traces]),
            asked=np.array(asked),
            can_reflect=any(asked) and asked == [trace.reflection is not None for trace in traces],
            has_logprobs=bool(self.content_free),
        )

    def first_answer(
        self, first: FirstPass, weights: Weights, cutoff: Cutoff | None = None
    ) -> tuple[int, float]:
        """ŷ and its LSFU."""
        decision, uncertainty = self._first(first, weights, cutoff)
        return int(decision.answers[0]), uncertainty

    def skips(self, first: HeadResult, rules: Rules) -> bool:
        """Whether the head answers this text alone."""
        return not rules.policy or bool(rules.policy.skips(self.by_head(first, rules.calibration))[0])

    def triggers(self, first: FirstPass, policy: Policy, cutoff: Cutoff | None) -> bool:
        """Whether the gate sends this text on to reflection."""
        return bool(triggers(self.first_answer(first, policy.first, cutoff)[1], policy.threshold))

    def served(self, trace: Trace, rules: Rules) -> tuple[HeadResult, Reflection | None]:
        first = trace.first
        if not (rules.policy and isinstance(first, FirstPass)) or self.skips(first, rules):
            return super().served(trace, rules)
        reflects = self.triggers(first, rules.policy, rules.calibration.cutoff)
        return first, trace.reflection if reflects else None

    def shown_answer(self, first: FirstPass, kind: str) -> int:
        """What reflection is told. Nothing fitted goes into it, so that traces outlive the weights and α."""
        return self._untuned._pick(first, UNFITTED[kind].first)

    def own_picks(self, first: FirstPass) -> tuple[int, int]:
        """The language model's answer without the prior, before and after calibration."""
        raw = first.shortlist[label_scores(first.logprobs, False, UNPENALISED).argmax()]
        return raw, self._pick(first, UNFITTED["last_pass"].first)

    def predict(self, first: HeadResult, reflection: Reflection | None, rules: Rules) -> Prediction:
        """A bare `HeadResult` means that the language model was skipped."""
        policy, cutoff = rules.policy, rules.calibration.cutoff
        if not (policy and isinstance(first, FirstPass)):
            return super().predict(first, reflection, rules)
        at_first, uncertainty = self._first(first, policy.first, cutoff)
        weights = policy.reflected if reflection else policy.first
        decision = self.evidence([(first, reflection)]).decide(weights, cutoff)
        return replace(
            self.predictions([first], decision, rules.calibration)[0],
            uncertainty=uncertainty,
            reflected=reflection is not None,
            first_label=self.label_of(first, at_first.answers[0], at_first.best[0]),
            neighbors=reflection.neighbors if reflection else (),
            tokens=self.tokens(first, reflection, rules),
        )

    def tokens(self, first: HeadResult, reflection: Reflection | None, rules: Rules) -> int:
        """A trace may have measured more than serving runs."""
        if not ((policy := rules.policy) and isinstance(first, FirstPass)):
            return 0
        scored = [first.logprobs, *first.probes]
        if reflection:
            scored.append(reflection.logprobs)
            scored += filter(None, [reflection.added_logprobs]) if policy.needs_added_logprobs else ()
            scored += reflection.content_free if policy.needs_content_free else ()
        ends = self.task.scores_end(first, self.end_token)
        return sum(logprobs.tokens - (0 if ends else logprobs.end_tokens) for logprobs in scored)

    def _pick(self, first: FirstPass, weights: Weights) -> int:
        """The first pass's answer, or its best label where that is to fit none."""
        decision, _ = self._first(first, weights, None)
        return int(np.where(decision.answers == NO_FIT, decision.best, decision.answers)[0])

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
        per_label = self._evidence.per_label
        scores = np.concatenate([per_label(label_scores(logprobs, *rule)) for logprobs in scored])
        terms = [np.pad(scores, (0, len(candidates) - len(scores)))]  # What has no weight was not read.
        if first.probes:
            terms.append(baseline(first.probes, *rule))
        else:
            terms.append(self._baseline[candidates] if self.task.shares_labels else np.zeros(len(candidates)))
        if reflection:
            terms.append(per_label(label_scores(reflection.logprobs, *rule)))
            if reflection.content_free:
                terms.append(per_label(baseline(reflection.content_free, *rule)))
        prior = first.prior
        if len(prior) in candidates and 1 - sum(prior) < MIN_NO_LABEL / 2:
            prior = tuple((1 - _UNLEARNT_NO_LABEL) * each for each in prior)
        return prior, candidates, terms


def _entropy(first: HeadResult) -> float:
    return entropy(first.logprobs.top) if isinstance(first, FirstPass) else 0.0

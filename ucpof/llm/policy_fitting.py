"""From traces to a policy: the weights, the threshold, one temperature an outcome, and the fast lane."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucpof.config import Config
from ucpof.config.settings import GateSettings
from ucpof.data.measurements import Trace
from ucpof.llm.calibration import FORMS
from ucpof.llm.evidence import PRIOR_ALONE, Evidence, Weights
from ucpof.llm.gate import ALWAYS, NEVER
from ucpof.llm.policy import DEFAULT_THRESHOLD, UNFITTED, Outcomes, Policy, TraceTable
from ucpof.llm.scorer import LlmScorer
from ucpof.llm.weights import FIRST, REFLECTED, fit_weights
from ucpof.model.scorer import Rules
from ucpof.scoring.arrays import Floats, Ints
from ucpof.scoring.calibration import MIN_TRACES, fit_temperature
from ucpof.scoring.decision import Decision
from ucpof.scoring.metrics import Changes


def unfitted_policy(config: Config, can_reflect: bool) -> Policy:
    given = config.gate.threshold
    threshold = NEVER if not can_reflect else DEFAULT_THRESHOLD if given is None else given
    return replace(UNFITTED[config.decision.weights], threshold=threshold)


def fit_policy(table: TraceTable, config: Config) -> Rules:
    policy = unfitted_policy(config, table.can_reflect)
    if config.decision.weights == "fitted" and len(table) >= MIN_TRACES:
        policy = replace(policy, first=_weights(table.first, table.truth, FIRST))
        if table.can_reflect:
            policy = replace(policy, reflected=_weights(table.reflected, table.truth, REFLECTED))
    return set_thresholds(table, policy, config)


def _weights(evidence: Evidence, truth: Ints, start: Weights) -> Weights:
    return evidence.checked(fit_weights(evidence, truth, start), truth)


def set_thresholds(table: TraceTable, weights: Policy, config: Config) -> Rules:
    """The steps that tuning redoes. Each temperature is fitted on the texts that its outcome answers."""
    policy = weights.untuned()
    outcomes = table.outcomes(rules := table.with_cutoff(Rules(policy=policy)))
    threshold = _threshold(table, outcomes, policy, config.gate)
    if len(table) < MIN_TRACES:
        return replace(rules, policy=replace(policy, threshold=threshold))
    triggered = outcomes.triggered(threshold)
    policy = Policy(
        _tempered(policy.first, table.first[~triggered], table.truth[~triggered]),
        _tempered(policy.reflected, table.reflected[triggered], table.truth[triggered]),
        threshold,
    )
    rules = table.with_cutoff(Rules(policy=policy))
    if max_loss := config.fast_lane.allowed_loss:
        alone = table.decide(Rules(rules.calibration))
        policy = replace(
            policy, fast_lane=fast_lane_threshold(alone, table.decide(rules), table.truth, max_loss)
        )
    return replace(rules, policy=policy)


def _threshold(table: TraceTable, outcomes: Outcomes, policy: Policy, gate: GateSettings) -> float:
    if not table.can_reflect:
        return NEVER
    if gate.threshold is not None:
        return gate.threshold
    if gate.trigger_rate is not None:
        return by_trigger_rate(outcomes.uncertainty, gate.trigger_rate)
    if gate.error_coverage is not None:
        return by_error_coverage(outcomes, table.truth, gate.error_coverage)
    if len(table) < MIN_TRACES:
        return DEFAULT_THRESHOLD
    return by_gain(outcomes, table.truth) if policy.reflected.reflection else NEVER


def _tempered(weights: Weights, evidence: Evidence, truth: Ints) -> Weights:
    if weights == PRIOR_ALONE:  # The head has its temperature already.
        return weights
    evidence, places = evidence.on_shortlist(truth)
    return replace(weights, temperature=fit_temperature(evidence.scores(weights.coefficients()), places))


def alternatives(scorer: LlmScorer, traces: int, config: Config) -> list[LlmScorer]:
    """The scorer under every α that is tried, the nearest to 1 first; alone where none is tuned."""
    alphas = sorted(FORMS[scorer.penalty.form][1], key=lambda alpha: abs(alpha - 1))
    if not alphas or config.decision.length_alpha is not None or traces < MIN_TRACES:
        return [scorer]
    return list(map(scorer.with_alpha, alphas))


def best_of(tables: Sequence[TraceTable], config: Config) -> int:
    """By log loss, each under a policy of its own: α also changes the scale of the scores."""

    def log_loss(table: TraceTable) -> float:
        probabilities = table.decide(fit_policy(table, config)).probability_of(table.truth)
        return round(float(-np.log(np.where(table.truth < 0, 1, np.maximum(probabilities, 1e-12))).mean()), 6)

    return int(np.argmin([log_loss(table) for table in tables])) if len(tables) > 1 else 0


def tune_alpha(scorer: LlmScorer, traces: Sequence[Trace], from_examples: bool, config: Config) -> LlmScorer:
    options = alternatives(scorer, len(traces), config)
    if len(options) == 1:
        return scorer
    return options[best_of([option.table(traces, from_examples) for option in options], config)]


# The default rule gives up at most this share of reflection's gain, or this much accuracy if that is more.
_GAIN_GIVEN_UP = 0.1
_ACCURACY_GIVEN_UP = 0.0025


def above(uncertainty: Floats, count: int) -> float:
    """A threshold that the `count` highest values exceed, halfway to the next to be safe from rounding."""
    if count == 0:
        return NEVER
    lowest = np.sort(uncertainty)[-count]
    lower = uncertainty[uncertainty < lowest]
    return float(lowest + lower.max()) / 2 if len(lower) else ALWAYS


def by_trigger_rate(uncertainty: Floats, rate: float) -> float:
    return above(uncertainty, round(rate * len(uncertainty)))


def by_error_coverage(outcomes: Outcomes, truth: Ints, coverage: float) -> float:
    """The (1 - c) quantile of LSFU over first-pass errors.

    Of n errors, the k highest hold k / (n + 1) of future ones on average, so k = ⌈c·(n + 1)⌉.
    """
    errors = np.sort(outcomes.uncertainty[outcomes.first.answers != truth])
    count = min(math.ceil(coverage * (len(errors) + 1) - 1e-9), len(errors))
    return above(outcomes.uncertainty, int((outcomes.uncertainty >= errors[-count]).sum()) if count else 0)


def gains(cheap: Decision, expensive: Decision, truth: Ints) -> Floats:
    """What each text gains by the expensive decision, as the mean of two estimates.

    Whether it was fixed or broken is noisy on few traces. p(new answer) - p(old answer), under the
    expensive decision, is steady but trusts the weights.
    """
    seen = (expensive.answers == truth).astype(float) - (cheap.answers == truth)
    return np.asarray((seen + expensive.confidence - expensive.probability_of(cheap.answers)) / 2)


def by_gain(outcomes: Outcomes, truth: Ints) -> float:
    """The cheapest threshold that keeps what reflection gains, if that gain is more than chance."""
    order = np.argsort(-outcomes.uncertainty, kind="stable")
    kept = np.append(0, np.cumsum(gains(outcomes.first, outcomes.reflected, truth)[order])) / len(truth)
    enough = kept.max() - max(_GAIN_GIVEN_UP * kept.max(), _ACCURACY_GIVEN_UP)
    threshold = above(outcomes.uncertainty, int(np.argmax(kept >= enough)))
    changes = Changes.between(outcomes.first.answers == truth, outcomes.at(threshold).answers == truth)
    return threshold if changes.gains else NEVER


# The threshold stops just short of the losses that the traces happen to show, so new texts lose more.
_SHARE_USED = 0.5
# A head that is likelier wrong than right is not sure, even where the traces show no gain from the model.
MIN_FAST_LANE_THRESHOLD = 0.5


def fast_lane_threshold(alone: Decision, full: Decision, truth: Ints, max_loss: float) -> float | None:
    """The lowest threshold on the head's confidence above which the model never gains more than is allowed.

    `alone` has the head's answers, and `full` those with the model.
    None where even the surest text needs it.
    """
    order = np.argsort(-alone.confidence, kind="stable")
    sure, lost = alone.confidence[order], np.cumsum(gains(alone, full, truth)[order]) / len(truth)
    too_expensive = np.flatnonzero(lost > _SHARE_USED * max_loss)
    if not len(too_expensive):  # A little under the last, so that rounding cannot matter.
        return max(float(sure[-1]) - 1e-4, MIN_FAST_LANE_THRESHOLD)
    surer = sure[sure > sure[too_expensive[0]]]
    return max(float(surer[-1] + sure[too_expensive[0]]) / 2, MIN_FAST_LANE_THRESHOLD) if len(surer) else None

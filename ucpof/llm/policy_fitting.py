"""From traces to a policy: the weights, the threshold, one temperature an outcome, and the fast lane."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucpof.config import Config
from ucpof.config.settings import GateSettings
from ucpof.data.measurements import FirstPass, HeadResult, Trace
from ucpof.llm.calibration import FORMS
from ucpof.llm.evidence import PRIOR_ALONE, Evidence, Weights
from ucpof.llm.gate import ALWAYS, NEVER
from ucpof.llm.policy import DEFAULT_THRESHOLD, UNFITTED, Outcomes, Policy, Spare, TraceTable
from ucpof.llm.scorer import LlmScorer
from ucpof.llm.weights import CHAT, FIRST, NAMED, REFLECTED, fit_weights
from ucpof.model.scorer import Rules
from ucpof.scoring.arrays import Floats, Ints
from ucpof.scoring.calibration import MIN_TRACES, Calibration, fit_temperature
from ucpof.scoring.decision import Decision
from ucpof.scoring.metrics import Changes

# A share of the texts is set on at least so many, where there are that many.
_ENOUGH_TEXTS = 100
# The share that `auto` sends to a model that is clearly better: by so many standard errors of accuracy, and
# by a log-likelihood that one useless model in a hundred would reach.
USUAL_SHARE, _CLEARLY, _MIN_NATS = 0.2, 1.28, 2.7
_SHOWN_SHARES = (0.0, 0.1, 0.2, 0.3, 0.5, 1.0)


def unfitted_policy(config: Config, can_reflect: bool, has_logprobs: bool = True) -> Policy:
    if not has_logprobs:
        return Policy(PRIOR_ALONE, NAMED, ALWAYS)
    given, policy = config.gate.threshold, UNFITTED[config.decision.weights]
    threshold = NEVER if not can_reflect else DEFAULT_THRESHOLD if given is None else given
    return replace(
        policy, reflected=CHAT if config.prompt.shortlist else policy.reflected, threshold=threshold
    )


def fit_policy(table: TraceTable, config: Config, spare: Spare = Spare()) -> Rules:  # noqa: B008
    return set_thresholds(table, replace(fitted_weights(table, config), spare=spare), config)


def with_spare(policy: Policy, scorer: LlmScorer, spare: Sequence[HeadResult]) -> Policy:
    confidence = (float(scorer.by_head(each, Calibration()).confidence[0]) for each in spare)
    uncertainty = (
        scorer.first_answer(each, policy.first)[1] for each in spare if isinstance(each, FirstPass)
    )
    return replace(policy, spare=Spare(tuple(sorted(confidence)), tuple(sorted(uncertainty))))


def unmeasured_rules(policy: Policy, config: Config, has_logprobs: bool) -> Rules:
    """Without labelled rows, a share can still be set on the spare texts."""
    if (share := config.fast_lane.model_share) is None:
        return Rules(policy=policy)
    lane = by_model_share(np.array(policy.spare.confidence), USUAL_SHARE if share == "auto" else share)
    threshold = policy.threshold if has_logprobs else ALWAYS
    return Rules(policy=replace(policy, fast_lane=lane, threshold=threshold)) if share else Rules()


def by_share(table: TraceTable, weights: Policy, rules: Rules, config: Config) -> dict[float, Rules]:
    """The rules for some shares that the rows can speak for, and among them the `rules` in force."""

    def tuned(share: float) -> Rules:
        own = set_thresholds(table, weights, config.updated({"fast_lane.model_share": share}))
        return own.abstaining(rules.calibration.abstention)

    now, shares = (
        share_in_force(rules, config),
        (each for each in _SHOWN_SHARES if each <= table.asked.mean()),
    )
    return {share: rules if share == now else tuned(share) for share in sorted({now, *shares})}


def share_in_force(rules: Rules, config: Config) -> float:
    share = config.fast_lane.model_share
    return 0.0 if not rules.policy else USUAL_SHARE if share == "auto" else share or 1.0


def fitted_weights(table: TraceTable, config: Config) -> Policy:
    policy, rows = unfitted_policy(config, table.can_reflect, table.has_logprobs), _in_question(table, config)
    if config.decision.weights != "fitted" or len(rows) < MIN_TRACES:
        return policy
    if not table.has_logprobs:
        return replace(policy, reflected=fit_weights(rows.reflected, rows.truth, NAMED))
    policy = replace(policy, first=_weights(rows.first, rows.truth, FIRST))
    if table.can_reflect:
        start = CHAT if config.prompt.shortlist else REFLECTED
        policy = replace(policy, reflected=_weights(rows.reflected, rows.truth, start))
    return policy


def _in_question(table: TraceTable, config: Config) -> TraceTable:
    """The rows by which the model is judged. Where only a share goes to it, they are the less sure half."""
    rows = table[table.asked]
    if config.fast_lane.model_share is None or config.prior.kind != "embedding" or not len(rows):
        return rows
    confidence = rows.decide(Rules()).confidence
    return rows[confidence <= np.sort(confidence)[: max(len(table) // 2, 2 * MIN_TRACES)][-1]]


def _weights(evidence: Evidence, truth: Ints, start: Weights) -> Weights:
    return evidence.checked(fit_weights(evidence, truth, start), truth)


def set_thresholds(table: TraceTable, weights: Policy, config: Config) -> Rules:
    """The steps that tuning redoes. Each temperature is fitted on the texts that its outcome answers.

    The rules have no policy where no text is to go to the model.
    """
    policy, rows, lane = weights.untuned(), _in_question(table, config), config.fast_lane
    head = table.rules_for_head() if lane.model_share is not None else Rules()
    calibration = Calibration(head.calibration.temperature)
    rules = table.with_cutoff(Rules(calibration, policy))
    policy = replace(policy, threshold=_threshold(table, rules, policy, config.gate))
    if len(rows) >= MIN_TRACES:
        triggered = rows.outcomes(rules).triggered(policy.threshold)
        policy = replace(
            policy,
            first=_tempered(policy.first, rows.first[~triggered], rows.truth[~triggered]),
            reflected=_tempered(policy.reflected, rows.reflected[triggered], rows.truth[triggered]),
        )
    rules = table.with_cutoff(Rules(calibration, policy))
    alone, threshold = table.decide(Rules(rules.calibration)), None
    if (share := lane.model_share) is not None:
        if share == "auto":
            share = USUAL_SHARE if len(rows) < MIN_TRACES or is_clearly_better(rows, rules) else 0
        if not (share and len(rows)):
            return head
        threshold = by_model_share(_new_texts(table, alone.confidence, policy.spare.confidence), share)
    elif lane.allowed_loss and len(table) >= MIN_TRACES:
        threshold = fast_lane_threshold(alone, table.decide(rules), table.truth, lane.allowed_loss)
    if not table.asked.all():  # Nothing is known of the model on texts as sure as these.
        threshold = min(threshold or 1.0, float(alone.confidence[~table.asked].min()) - 1e-6)
    return replace(rules, policy=replace(policy, fast_lane=threshold))


def is_clearly_better(rows: TraceTable, rules: Rules) -> bool:
    """Its answers must tell more than a recalibrated head does, and must turn errors into right answers."""
    alone, asking, truth = rows.decide(Rules(rules.calibration)), rows.decide(rules), rows.truth
    without = rows.reflected.decide(fit_weights(rows.reflected, truth, PRIOR_ALONE), rules.calibration.cutoff)
    told = np.log(np.maximum([each.probability_of(truth) for each in (without, asking)], 1e-6)).sum(axis=1)
    gained, changes = (
        gains(alone, asking, truth),
        Changes.between(alone.answers == truth, asking.answers == truth),
    )
    is_gain = changes.fixed > changes.broken and gained.sum() > _CLEARLY * np.linalg.norm(gained)
    return bool(is_gain and told[1] - told[0] > _MIN_NATS)


def by_model_share(confidence: Floats, share: float) -> float | None:
    """The confidence that `share` of the texts fall short of. None, for all texts, where too few tell."""
    if share >= 1 or len(confidence) < MIN_TRACES:
        return None
    return min(max(-by_trigger_rate(-confidence, share), 1e-9), 1.0)


def _new_texts(table: TraceTable, own: Floats, spare: Sequence[float]) -> Floats:
    """The values to set a share on. Examples are least like the texts to come, and so are the last resort."""
    best, rest = (np.array(spare), own) if table.from_examples else (own, np.array(spare))
    return best if len(best) >= _ENOUGH_TEXTS else np.append(best, rest)


def _threshold(table: TraceTable, rules: Rules, policy: Policy, gate: GateSettings) -> float:
    if not table.can_reflect:
        return NEVER
    if not table.has_logprobs:
        return ALWAYS
    if gate.threshold is not None:
        return gate.threshold
    rows = table[table.asked]
    outcomes = rows.outcomes(rules)
    if gate.trigger_rate is not None:
        return by_trigger_rate(
            _new_texts(rows, outcomes.uncertainty, policy.spare.uncertainty), gate.trigger_rate
        )
    if gate.error_coverage is not None:
        return by_error_coverage(outcomes, rows.truth, gate.error_coverage)
    if len(rows) < MIN_TRACES:
        return DEFAULT_THRESHOLD
    return by_gain(outcomes, rows.truth) if policy.reflected.reflection else NEVER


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

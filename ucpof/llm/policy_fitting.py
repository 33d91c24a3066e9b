"""From traces to a policy: the weights, the threshold, one temperature an outcome, and the fast lane."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucpof.config import Config
from ucpof.config.settings import GateSettings
from ucpof.errors import ConfigError
from ucpof.llm import thresholds
from ucpof.llm.calibration import FORMS
from ucpof.llm.gate import NEVER
from ucpof.llm.policy import DEFAULT_THRESHOLD, UNFITTED, Outcomes, Policy, TraceTable
from ucpof.llm.thresholds import fast_lane_threshold
from ucpof.llm.weights import FIRST, REFLECTED, fit_temperature, fit_weights
from ucpof.scoring.arrays import Ints
from ucpof.scoring.decision import PRIOR_ALONE, Evidence, Weights
from ucpof.training.trace_set import TraceSet

# With fewer traces, fitted values would mostly follow chance.
MIN_TRACES = 20


def unfitted_policy(config: Config, can_reflect: bool) -> Policy:
    given = config.gate.threshold
    threshold = NEVER if not can_reflect else DEFAULT_THRESHOLD if given is None else given
    fast_lane = 0.0 if config.fast_lane.takes_all else None
    return replace(UNFITTED[config.decision.weights], threshold=threshold, fast_lane=fast_lane)


def fit_policy(table: TraceTable, config: Config) -> Policy:
    policy = unfitted_policy(config, table.can_reflect)
    if config.decision.weights == "fitted" and len(table) >= MIN_TRACES and not config.fast_lane.takes_all:
        policy = replace(policy, first=_weights(table.first, table.truth, FIRST))
        if table.can_reflect:
            policy = replace(policy, reflected=_weights(table.reflected, table.truth, REFLECTED))
    return set_rules(table, policy, config)


def _weights(evidence: Evidence, truth: Ints, start: Weights) -> Weights:
    return evidence.checked(fit_weights(evidence, truth, start), truth)


def set_rules(table: TraceTable, policy: Policy, config: Config) -> Policy:
    """The steps that `tune` redoes. Each temperature is fitted on the texts that its outcome answers."""
    policy = Policy(replace(policy.first, temperature=1.0), replace(policy.reflected, temperature=1.0))
    if (max_loss := config.fast_lane.max_loss) == "all":
        # The prior has its temperature from the examples already. Other rows are news to it.
        recalibrates = len(table) >= MIN_TRACES and not table.from_examples
        temperature = fit_temperature(*table.first.prior_scores(table.truth)) if recalibrates else 1.0
        return _with_cutoff(
            table, replace(policy, threshold=NEVER, fast_lane=0.0, prior_temperature=temperature)
        )
    policy = _with_cutoff(table, replace(policy, threshold=NEVER))
    outcomes = table.outcomes(policy)
    threshold = _threshold(table, outcomes, policy, config.gate)
    if len(table) < MIN_TRACES:
        return replace(policy, threshold=threshold)
    triggered = outcomes.triggered(threshold)
    policy = Policy(
        _tempered(policy.first, table.first[~triggered], table.truth[~triggered]),
        _tempered(policy.reflected, table.reflected[triggered], table.truth[triggered]),
        threshold,
    )
    policy = _with_cutoff(table, policy)
    if not max_loss:
        return policy
    alone = table.first.by_prior(table.first.prior, 1.0, policy.cutoff)
    full = table.outcomes(policy).at(threshold)
    return replace(policy, fast_lane=fast_lane_threshold(alone, full, table.truth, max_loss))


def _with_cutoff(table: TraceTable, policy: Policy) -> Policy:
    plain = table.outcomes(policy).at(policy.threshold)
    return replace(policy, cutoff=table.first.fit_cutoff(plain, table.truth, table.from_examples))


def check_fast_lane(config: Config, counts: Ints) -> None:
    """`counts` has each label's number of examples. The prior alone would never answer one without any."""
    if config.fast_lane.max_loss and not counts.size:
        raise ConfigError("A multiple-choice classifier has no prior, so it can have no fast lane.")
    if config.fast_lane.max_loss and not (config.prior.kind == "embedding" and counts.all()):
        raise ConfigError(
            "The fast lane answers from the examples alone, so it needs prior.kind=embedding and examples of "
            "every label. Give those, or turn it off with --set fast_lane.max_loss=0 or `ucpof tune "
            "--fast-lane 0`. A fit with the fast preset needs only the labels' names."
        )


def _threshold(table: TraceTable, outcomes: Outcomes, policy: Policy, gate: GateSettings) -> float:
    if not table.can_reflect:
        return NEVER
    if gate.threshold is not None:
        return gate.threshold
    if gate.trigger_rate is not None:
        return thresholds.by_trigger_rate(outcomes.uncertainty, gate.trigger_rate)
    if gate.error_coverage is not None:
        return thresholds.by_error_coverage(outcomes, table.truth, gate.error_coverage)
    if len(table) < MIN_TRACES:
        return DEFAULT_THRESHOLD
    return thresholds.by_gain(outcomes, table.truth) if policy.reflected.reflection else NEVER


def _tempered(weights: Weights, evidence: Evidence, truth: Ints) -> Weights:
    if weights == PRIOR_ALONE:  # The prior has its temperature already.
        return weights
    evidence, places = evidence.on_shortlist(truth)
    return replace(weights, temperature=fit_temperature(evidence.scores(weights.coefficients()), places))


def alternatives(trace_set: TraceSet, config: Config) -> list[TraceSet]:
    """The same traces under every α that is tried, the nearest to 1 first; alone where none is tuned."""
    scorer = trace_set.scorer
    alphas = sorted(FORMS[scorer.penalty.form][1], key=lambda alpha: abs(alpha - 1))
    if not alphas or config.decision.length_alpha is not None or len(trace_set.traces) < MIN_TRACES:
        return [trace_set]
    return [replace(trace_set, scorer=scorer.with_alpha(alpha)) for alpha in alphas]


def best_of(tables: Sequence[TraceTable], config: Config) -> int:
    """By log loss, each under a policy of its own: α also changes the scale of the scores."""

    def log_loss(table: TraceTable) -> float:
        policy = fit_policy(table, config)
        probabilities = table.outcomes(policy).at(policy.threshold).probability_of(table.truth)
        return round(float(-np.log(np.where(table.truth < 0, 1, np.maximum(probabilities, 1e-12))).mean()), 6)

    return int(np.argmin([log_loss(table) for table in tables])) if len(tables) > 1 else 0


def tune_alpha(trace_set: TraceSet, config: Config) -> TraceSet:
    options = alternatives(trace_set, config)
    return options[best_of([option.table for option in options], config)]

"""From traces to a policy: the weights, then the threshold, then one temperature an outcome."""

from dataclasses import replace

from ucpof.config import Config
from ucpof.config.sections import GateSettings
from ucpof.fitting.temperature import fit_temperature
from ucpof.fitting.weights import fit_weights, on_shortlist
from ucpof.scoring import thresholds
from ucpof.scoring.arrays import Ints
from ucpof.scoring.decision import Evidence, Weights
from ucpof.scoring.outcomes import Table
from ucpof.scoring.policy import DEFAULT_THRESHOLD, UNFITTED, Policy
from ucpof.scoring.uncertainty import NEVER

# With fewer traces, fitted values would mostly follow chance.
FEWEST_TRACES = 20


def unfitted_policy(config: Config, can_reflect: bool) -> Policy:
    given = config.gate.threshold
    threshold = NEVER if not can_reflect else DEFAULT_THRESHOLD if given is None else given
    return replace(UNFITTED[config.decision.weights], threshold=threshold)


def fit_policy(table: Table, config: Config) -> Policy:
    policy = unfitted_policy(config, table.can_reflect)
    if config.decision.weights == "fitted" and len(table) >= FEWEST_TRACES:
        policy = replace(policy, first=fit_weights(table.first, table.truth, policy.first))
        if table.can_reflect:
            policy = replace(policy, reflected=fit_weights(table.reflected, table.truth, policy.reflected))
    return set_gate(table, policy, config.gate)


def set_gate(table: Table, policy: Policy, gate: GateSettings) -> Policy:
    """The steps that `tune` redoes. Each temperature is fitted on the texts that its outcome answers."""
    policy = Policy(replace(policy.first, temperature=1.0), replace(policy.reflected, temperature=1.0))
    outcomes = table.outcomes(policy)
    if not table.can_reflect:
        threshold = NEVER
    elif gate.threshold is not None:
        threshold = gate.threshold
    elif gate.trigger_rate is not None:
        threshold = thresholds.by_trigger_rate(outcomes.uncertainty, gate.trigger_rate)
    elif gate.error_coverage is not None:
        threshold = thresholds.by_error_coverage(outcomes, table.truth, gate.error_coverage)
    elif len(table) >= FEWEST_TRACES:
        threshold = thresholds.by_gain(outcomes, table.truth)
    else:
        threshold = DEFAULT_THRESHOLD
    if len(table) < FEWEST_TRACES:
        return replace(policy, threshold=threshold)
    triggered = outcomes.uncertainty > threshold
    return Policy(
        _tempered(policy.first, table.first[~triggered], table.truth[~triggered]),
        _tempered(policy.reflected, table.reflected[triggered], table.truth[triggered]),
        threshold,
    )


def _tempered(weights: Weights, evidence: Evidence, truth: Ints) -> Weights:
    evidence, places = on_shortlist(evidence, truth)
    return replace(weights, temperature=fit_temperature(evidence.scores(weights.coefficients()), places))

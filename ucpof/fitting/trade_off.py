"""What each threshold would cost and bring, from traces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ucpof.scoring.policy import Policy
from ucpof.scoring.thresholds import by_trigger_rate
from ucpof.state.trace_set import TraceSet


@dataclass(frozen=True)
class TradeOff:
    """`error_coverage` is the share of first-pass errors that trigger; None if there are no errors."""

    threshold: float
    trigger_rate: float
    error_coverage: float | None
    accuracy: float
    tokens_per_text: float


def trade_offs(trace_set: TraceSet, policy: Policy, rates: Sequence[float]) -> list[TradeOff]:
    """For the policy's own threshold and those that trigger `rates` of the texts, from cheap to dear."""
    table, scorer = trace_set.table, trace_set.scorer
    outcomes = table.outcomes(policy)
    first_wrong, reflected_wrong = (
        each.answers != table.truth for each in (outcomes.first, outcomes.reflected)
    )
    cheap = np.array([scorer.tokens(trace.first, None, policy) for trace in trace_set.traces])
    expensive = np.array([scorer.tokens(trace.first, trace.reflection, policy) for trace in trace_set.traces])
    others = [by_trigger_rate(outcomes.uncertainty, rate) for rate in rates if table.can_reflect]
    points = {}
    for threshold in [*others, policy.threshold]:
        triggered = outcomes.triggered(threshold)
        points[triggered.sum()] = TradeOff(
            threshold=threshold,
            trigger_rate=float(triggered.mean()),
            error_coverage=float(triggered[first_wrong].mean()) if first_wrong.any() else None,
            accuracy=float(1 - np.where(triggered, reflected_wrong, first_wrong).mean()),
            tokens_per_text=float(np.where(triggered, expensive, cheap * ~outcomes.skipped).mean()),
        )
    return [points[count] for count in sorted(points)]

"""Sets a saved classifier's gate, fast lane and abstention from traces, and says what each would cost."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ucpof.config import Config
from ucpof.errors import InputError
from ucpof.llm.policy import Policy
from ucpof.llm.policy_fitting import MIN_TRACES, check_fast_lane, set_rules
from ucpof.llm.thresholds import by_trigger_rate
from ucpof.storage.folder import read_folder, write_folder
from ucpof.training.abstention import fit_abstention
from ucpof.training.fitted import Fitted
from ucpof.training.summary import summarise
from ucpof.training.trace_set import TraceSet
from ucpof.training.traces import Traces, trace_set_of


@dataclass(frozen=True)
class TradeOff:
    """`error_coverage` is the share of first-pass errors that trigger; None if there are no errors."""

    threshold: float
    trigger_rate: float
    error_coverage: float | None
    accuracy: float
    tokens_per_text: float


def trade_offs(trace_set: TraceSet, policy: Policy, rates: Sequence[float]) -> list[TradeOff]:
    """For the policy's own threshold and those that trigger `rates` of the texts, the cheapest first."""
    table, scorer = trace_set.table, trace_set.scorer
    outcomes = table.outcomes(policy)
    first_wrong, reflected_wrong = (
        each.answers != table.truth for each in (outcomes.first, outcomes.reflected)
    )
    cheap = np.array([scorer.tokens(trace.first, None, policy) for trace in trace_set.traces])
    expensive = np.array([scorer.tokens(trace.first, trace.reflection, policy) for trace in trace_set.traces])
    others = [
        by_trigger_rate(outcomes.uncertainty, rate)
        for rate in rates
        if table.can_reflect and not outcomes.skipped.all()
    ]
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


logger = logging.getLogger(__name__)

_SHOWN_RATES = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Tuning(TradeOff):
    """The chosen threshold's figures on `traces` traces, and in `trade_off` those of others.

    `accepted_error` is the share of wrong answers among those that do not abstain; None if all do.
    `skip_rate` is the share of texts that take the fast lane.
    """

    abstention_rate: float
    accepted_error: float | None
    max_error: float | None
    traces: int
    trade_off: tuple[TradeOff, ...]
    skip_rate: float = 0.0


def tune(
    folder: str | os.PathLike[str],
    *,
    error_coverage: float | None = None,
    trigger_rate: float | None = None,
    threshold: float | None = None,
    max_error: float | None = None,
    review_rate: float | None = None,
    fast_lane: float | Literal["all"] | None = None,
    traces: Traces | None = None,
    dry_run: bool = False,
) -> Tuning:
    """Set the gate by one of the first three, and abstention by one of the next two, and save the folder.

    A rule that is not named stays as it is, except that naming nothing at all returns the gate to the
    default rule. `review_rate=0` turns abstention off. `fast_lane` is the accuracy that skipping the model
    may cost, such as 0.005; 0 turns it off, and "all" does without the language model. `traces`
    replace the folder's own.
    """
    before = read_folder(folder)
    rules: dict[str, Mapping[str, object]] = {
        "gate": {"error_coverage": error_coverage, "trigger_rate": trigger_rate, "threshold": threshold},
        "abstention": {"max_error": max_error, "review_rate": review_rate},
        "fast_lane": {"max_loss": fast_lane},
    }
    fitted = tuned(before, rules, traces)
    if not dry_run:
        write_folder(fitted, folder, replacing=before)
    return describe(fitted)


def tuned(fitted: Fitted, rules: Mapping[str, Mapping[str, object]], traces: Traces | None) -> Fitted:
    """`rules` are tables of settings, None where not named. They are saved, so that a refit keeps them."""
    named = {table: values for table, values in rules.items() if set(values.values()) != {None}}
    config = fitted.config.updated(named if named or traces is not None else {"gate": rules["gate"]})
    check_fast_lane(config, fitted.prior.counts)
    trace_set = fitted.trace_set if traces is None else fitted.with_source(trace_set_of(traces))
    _check_usable(trace_set, fitted, config)
    if len(trace_set.traces) < min(MIN_TRACES, len(fitted.trace_set.traces)):
        raise InputError(
            f"These {len(trace_set.traces)} traces would replace the classifier's "
            f"{len(fitted.trace_set.traces):,}, and calibrating its confidence takes {MIN_TRACES}."
        )
    policy = set_rules(trace_set.table, fitted.policy, config)
    policy = replace(policy, abstention=fit_abstention(trace_set, policy, config, fitted.lasting_history))
    after = replace(fitted, config=config, trace_set=trace_set, policy=policy, history=fitted.lasting_history)
    if untested := after.untested_labels:
        logger.warning("%s", untested)
    if after.valid_audits.fitted != fitted.valid_audits.fitted:
        logger.warning("The new rules change the answers, so the saved audits no longer hold.")
    return replace(after, summary=summarise(after))


def describe(fitted: Fitted) -> Tuning:
    policy, table = fitted.policy, fitted.trace_set.table
    points = trade_offs(fitted.trace_set, policy, _SHOWN_RATES)
    decision = table.outcomes(policy).at(policy.threshold)
    wrong = (decision.answers != table.truth)[
        ~policy.abstains(decision.confidence, table.centroid_similarity)
    ]
    return Tuning(
        **vars(next(point for point in points if point.threshold == policy.threshold)),
        abstention_rate=1 - len(wrong) / len(table),
        accepted_error=float(wrong.mean()) if len(wrong) else None,
        max_error=fitted.error_guarantee,
        traces=len(table),
        trade_off=tuple(points),
        skip_rate=float(table.outcomes(policy).skipped.mean()),
    )


def _check_usable(trace_set: TraceSet, fitted: Fitted, config: Config) -> None:
    anew = "Run `ucpof refit`, or record new traces with `ucpof trace` and pass them with --traces."
    if not trace_set.traces:
        raise InputError(
            "This classifier has no traces. Fit with --validation, or record some with `ucpof trace`."
        )
    if fitted.exported:
        anew = "Record new traces with `ucpof trace`, and pass them with --traces."
        if not config.fast_lane.takes_all:
            raise InputError("An export has no language model. Tune the folder that it was exported from.")
        if trace_set.source == "examples" and config.abstention.max_error:
            raise InputError(f"These traces are from before the export, and guarantee nothing for it. {anew}")
    if not config.fast_lane.takes_all and not (fitted.model and trace_set.has_passes):
        raise InputError(
            "No language model has scored these traces, so every text must take the fast lane. To bring one "
            f"in, run `ucpof refit DIR --set fast_lane.max_loss={config.fast_lane.max_loss}`."
        )
    if config.fast_lane.max_loss not in (0, "all") and len(trace_set.traces) < MIN_TRACES:
        raise InputError(
            f"The fast lane needs {MIN_TRACES} traces, and there are {len(trace_set.traces)}. Fit with "
            "--validation, or record more with `ucpof trace`."
        )
    rules = {(scorer.end_token, scorer.penalty) for scorer in (trace_set.scorer, fitted.scorer)}
    if trace_set.prompts != fitted.prompts_fingerprint or len(rules) > 1:
        raise InputError(f"The traces were recorded with other labels, gold shots or settings. {anew}")
    if trace_set.examples != fitted.examples_fingerprint:
        if config.abstention.max_error:
            raise InputError(
                f"The examples changed after these traces were recorded, so no error rate can be "
                f"guaranteed. {anew}"
            )
        logger.warning("The traces were recorded with other examples, so these figures are rough. %s", anew)
    if (config.fast_lane.takes_all or not trace_set.table.can_reflect) and config.gate.model_dump(
        exclude_none=True
    ):
        logger.warning("This classifier retrieves no neighbors, so no text triggers at any threshold.")

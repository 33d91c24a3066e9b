"""Fits the rules of a classifier with or without a language model, on all of its traces or on a part."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from ucpof.config import Config
from ucpof.errors import ConfigError
from ucpof.model.scorer import Rules, Table
from ucpof.scoring.arrays import Bools, Ints
from ucpof.training.trace_set import TraceSet

if TYPE_CHECKING:
    from ucpof.llm.policy import Policy, TraceTable
    from ucpof.llm.scorer import LlmScorer


def set_rules(table: Table, weights: "Policy | None", config: Config) -> Rules:
    """What tuning redoes: all but abstention and the language model's `weights`."""
    if not weights:
        return table.rules_for_head()
    from ucpof.llm.policy_fitting import set_thresholds

    return set_thresholds(cast("TraceTable", table), weights, config)


def refitter(trace_set: TraceSet, rules: Rules, config: Config) -> Callable[[Bools], tuple[Table, Rules]]:
    """Fits on some rows all that traces can fit of `rules`, and gives the table that those apply to."""
    if not rules.policy:
        return lambda rows: (trace_set.table, trace_set.table[rows].rules_for_head())
    from ucpof.llm.policy_fitting import alternatives, best_of, fit_policy

    scorers = alternatives(cast("LlmScorer", trace_set.scorer), len(trace_set.traces), config)
    spare = rules.policy.spare
    tables = [each.table(trace_set.traces, trace_set.source == "examples") for each in scorers]

    def refit(rows: Bools) -> tuple[Table, Rules]:
        table = tables[best_of([each[rows] for each in tables], config)]
        return table, fit_policy(table[rows], config, spare)

    return refit


def check_fast_lane(config: Config, counts: Ints) -> None:
    """`counts` has each label's number of examples. The head alone would never answer one without any."""
    lane = config.fast_lane
    if lane.needs_llm and not lane.allowed_loss and lane.model_share in (None, "auto"):
        return
    if not counts.size:
        raise ConfigError(
            "A multiple-choice classifier needs its language model, so it can have no fast lane."
        )
    if not (config.prior.kind == "embedding" and counts.all()):
        raise ConfigError(
            "The fast lane answers from the examples alone, so it needs prior.kind=embedding and examples of "
            "every label. Give those, or turn it off: set fast_lane.max_loss=0, or tune with a fast lane of "
            "0. A fit with the fast preset needs only the labels' names."
        )

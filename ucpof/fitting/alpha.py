"""Tunes the length penalty's α on traces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucpof.config import Config
from ucpof.fitting.policy import FEWEST_TRACES, fit_policy
from ucpof.recording import Recording
from ucpof.scoring.decision import pick
from ucpof.scoring.outcomes import Table
from ucpof.scoring.penalties import FORMS


def alternatives(recording: Recording, config: Config) -> list[Recording]:
    """The same traces under every α that is tried, the nearest to 1 first; alone where none is tuned."""
    judge = recording.judge
    alphas = sorted(FORMS[judge.penalty.form][1], key=lambda alpha: abs(alpha - 1))
    if not alphas or config.decision.length_alpha is not None or len(recording.traces) < FEWEST_TRACES:
        return [recording]
    return [replace(recording, judge=judge.with_alpha(alpha)) for alpha in alphas]


def best_of(tables: Sequence[Table], config: Config) -> int:
    """By log loss, each under a policy of its own: α also changes the scale of the scores."""

    def log_loss(table: Table) -> float:
        policy = fit_policy(table, config)
        chances = pick(table.outcomes(policy).at(policy.threshold).probabilities, table.truth)
        return round(float(-np.log(np.maximum(chances, 1e-12)).mean()), 6)

    return int(np.argmin([log_loss(table) for table in tables])) if len(tables) > 1 else 0


def tune_alpha(recording: Recording, config: Config) -> Recording:
    options = alternatives(recording, config)
    return options[best_of([option.table for option in options], config)]

"""Sets the thresholds under which an answer abstains, from a risk bound or a share to review."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ucpof.config import Config
from ucpof.errors import InputError
from ucpof.model.scorer import Rules, Table
from ucpof.scoring.arrays import Floats
from ucpof.scoring.calibration import ABSTAIN_ALWAYS, OUT_OF_SCOPE, Abstention
from ucpof.scoring.risk_bound import Verdict, accept_most_confident, answers_needed, forecast_errors
from ucpof.training.data import History
from ucpof.training.rules import refitter
from ucpof.training.trace_set import TraceSet

_FOLDS = 10
MAX_BIASED_SHARE = 0.25
# The share of ordinary texts that lie so far from every label that they are taken to fit none.
_OUT_OF_SCOPE_SHARE = 0.02


class UnsupportedRuleError(InputError):
    """The measured rows cannot support a rule. `cause` says why, without the advice."""

    def __init__(self, cause: str, advice: str = "Refit with more validation rows.") -> None:
        super().__init__(cause, advice)
        self.cause = cause

    def __str__(self) -> str:
        return " ".join(self.args)


def fit_abstention(
    trace_set: TraceSet, rules: Rules, config: Config, history: History | None = None
) -> Abstention | None:

    max_error, review_rate = config.abstention.max_error, config.abstention.review_rate
    if max_error is not None:
        return _by_risk_bound(trace_set, rules, config, max_error, history or History())
    if not review_rate:
        return None
    if not trace_set.traces:
        raise UnsupportedRuleError("A review rate needs measured rows, and there are none.")
    table = trace_set.table
    confidence = table.decide(rules).confidence
    least = _similarity_threshold(table, min(_OUT_OF_SCOPE_SHARE, review_rate / 4))
    accepted = len(table) - round(review_rate * len(table))
    in_scope = ~table.ruled_out(rules) & (table.centroid_similarity >= least)
    return Abstention(_threshold(confidence[in_scope], accepted), least)


def _by_risk_bound(
    trace_set: TraceSet, rules: Rules, config: Config, max_error: float, history: History
) -> Abstention:
    copies, biased = Counter(trace_set.hashes), set(history.biased)
    if sum(key in biased for key in copies) > MAX_BIASED_SHARE * len(copies):
        raise UnsupportedRuleError(
            "Some of the rows that this classifier is measured on were added to the examples or removed. "
            "The rest are no fair sample, so no error rate can be guaranteed.",
            "Label a new random sample, and refit with it as the validation rows. Or use a review rate.",
        )
    # A common text comes up in any sample. One that came up once more may be from the same file.
    met = biased.union(history.used_for_fitting if trace_set.source == "recorded" else ())
    fair = np.array([key not in met or copies[key] > 1 for key in trace_set.hashes], bool)
    rows = list(zip(trace_set.hashes, trace_set.table.truth.tolist(), strict=True)) if copies else []
    distinct = np.isin(np.arange(len(rows)), list({row: at for at, row in enumerate(rows)}.values()))
    total, fewest = int((fair & distinct).sum()), answers_needed(max_error) or 0
    if total < max(fewest, 2):
        raise UnsupportedRuleError(
            f"A guarantee of at most {max_error * 100:g}% errors needs at least {max(fewest, 2):,} rows "
            f"if none is wrong, and {answers_needed(max_error, 2):,} if two are. There are {total:,} "
            "different ones."
        )

    table, answers = trace_set.table, _cross_fit(trace_set, rules, config, max_error)
    least = _similarity_threshold(table, _OUT_OF_SCOPE_SHARE)
    in_scope = fair & ~table.ruled_out(rules) & (table.centroid_similarity >= least)
    confidence, wrong, forecast = (each[in_scope] for each in answers)
    verdict = accept_most_confident(
        confidence, wrong, forecast, max_error, distinct[in_scope], trace_set.left_out
    )
    if not verdict.accepted:
        raise UnsupportedRuleError(
            _why_not(verdict, len(table), max_error)
            + _LEFT_OUT.format(trace_set.left_out) * bool(trace_set.left_out)
        )
    return Abstention(_threshold(confidence, verdict.accepted), least)


_LEFT_OUT = " Rows that were left out ({:,}) count as errors, as they may be the hard ones."


def _why_not(verdict: Verdict, total: int, max_error: float) -> str:
    rate = verdict.errors / verdict.tested
    seen = (
        f"The {total:,} rows cannot guarantee at most {max_error * 100:g}% errors: among the "
        f"{verdict.tested:,} most confident answers, {verdict.errors:,} ({rate:.1%}) are wrong."
    )
    if needed := answers_needed(max_error, rate=rate):
        traces = max(math.ceil(needed * total / verdict.tested), total + 1)
        return f"{seen} At that rate the guarantee needs about {traces:,} rows. "
    # All of the answers that could be tested were more often wrong than allowed; fewer may do better.
    fewest = answers_needed(max_error, 2) or 0
    return (
        f"{seen} It needs at least {fewest:,} confident answers with at most two errors, which takes over "
        f"{max(math.ceil(fewest * total / verdict.tested), total):,} rows, and may be out of reach."
    )


def _cross_fit(
    trace_set: TraceSet, rules: Rules, config: Config, max_error: float
) -> tuple[NDArray[Any], ...]:
    """Each trace's confidence, whether it is wrong, and its forecast, under a policy fitted without it."""
    refit, count = refitter(trace_set, rules, config), len(trace_set.traces)
    _, texts = np.unique(trace_set.hashes, return_inverse=True)  # A text's rows share a fold.
    folds = np.random.default_rng(config.seed).permutation(texts.max() + 1)[texts] % _FOLDS
    confidence, wrong, forecast = np.zeros(count), np.zeros(count, bool), np.zeros(count)
    for fold in np.unique(folds):
        held = folds == fold
        table, own = refit(~held)
        decision = table.decide(own)
        sure, missed = decision.confidence, decision.answers != table.truth
        confidence[held], wrong[held] = sure[held], missed[held]
        forecast[held] = forecast_errors(sure[~held], missed[~held], sure[held], max_error)
    return confidence, wrong, forecast


def _similarity_threshold(table: Table, share: float) -> float:
    """A little under the value that `share` of the traces fall short of, so that rounding cannot matter."""
    ordinary = np.sort(
        table.centroid_similarity[(table.centroid_similarity != OUT_OF_SCOPE) & (table.truth >= 0)]
    )
    return float(ordinary[int(share * len(ordinary))]) - 1e-4 if len(ordinary) else OUT_OF_SCOPE + 1e-4


def _threshold(confidence: Floats, accepted: int) -> float:
    """A threshold that the `accepted` highest values reach, halfway to the next."""
    if accepted <= 0:
        return ABSTAIN_ALWAYS.confidence
    ranked = np.sort(confidence)[::-1]
    return float(ranked[accepted - 1 : accepted + 1].mean()) if accepted < len(ranked) else 0.0

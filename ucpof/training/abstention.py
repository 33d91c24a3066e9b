"""Sets the thresholds under which an answer abstains: by a risk bound, a share to review, or by default."""

from collections.abc import Collection

import numpy as np

from ucpof.config import Config
from ucpof.data.measurements import NOT_EMBEDDED
from ucpof.errors import InputError
from ucpof.model.scorer import Rules, Table
from ucpof.scoring.arrays import Bools, Floats
from ucpof.scoring.calibration import ABSTAIN_ALWAYS, MIN_TRACES, OUT_OF_SCOPE, Abstention, least_usual
from ucpof.scoring.risk_bound import accept_most_confident, answers_needed, forecast_errors, outlook
from ucpof.training.rules import refitter
from ucpof.training.trace_set import NO_VALIDATION, TraceSet

_FOLDS = 10
# Nobody would label more rows than both of these for a guarantee.
_MAX_GROWTH, _MAX_ROWS = 5, 5000
_NEW_SAMPLE = (
    "A guarantee needs a complete random sample. Refit with one as the validation rows, or let a new fit set "
    "one aside with --hold-out 20% (hold_out=0.2 in Python). A review rate needs none."
)
# The share of ordinary texts that lie so far from every label that they are taken to fit none.
_OUT_OF_SCOPE_SHARE = 0.02
# With no rule, the confidence's threshold is even odds, as far as that gives up between these shares of the
# right answers. It never gives up one that is this sure.
_EVEN_ODDS, _DEFAULT_COSTS, _SURE = 0.5, np.array([0.02, 0.04]), 0.9


class UnsupportedRuleError(InputError):
    """The measured rows cannot support a rule. `cause` says why, without the advice."""

    def __init__(self, cause: str, advice: str = "Label more random rows, and refit with them all.") -> None:
        super().__init__(cause, advice)
        self.cause = cause

    def __str__(self) -> str:
        return " ".join(self.args)


def fit_abstention(
    trace_set: TraceSet, rules: Rules, config: Config, seen: Collection[str] = ()
) -> Abstention | None:
    """`seen` has the hashes of the texts that the classifier has learnt from."""
    max_error, review_rate = config.abstention.max_error, config.abstention.review_rate
    if max_error is not None:
        return _by_risk_bound(trace_set, rules, config, max_error, seen)
    if review_rate is None:
        return _by_default(trace_set, rules) if config.prior.kind == "embedding" else None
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


def _by_default(trace_set: TraceSet, rules: Rules) -> Abstention | None:
    """Abstains on texts that are unlike the measured ones, at the cost of few right answers.

    Where validation rows fit no label, the confidence that is needed rises for as long as that catches more
    of them than it costs right answers.
    """
    task = trace_set.scorer.task
    if len(trace_set.traces) < MIN_TRACES or not (task.has_one_answer and task.shares_labels):
        return None
    table = trace_set.table[rows := ~trace_set.table.ruled_out(rules)]
    decision = table.decide(rules) if len(table) else None
    if not decision or not (right := decision.answers == table.truth).any():
        return None
    order = np.argsort(decision.confidence, kind="stable")
    ranked, fits = decision.confidence[order], table.truth[order] >= 0
    # An answer counts as half of what was seen and half its confidence, which steadies a rare quantile.
    lost = np.cumsum(fits * (right[order] + ranked) / 2)
    confidence = float(np.clip(_EVEN_ODDS, *np.interp(_DEFAULT_COSTS * lost[-1], lost, ranked)))
    if not table.from_examples:
        gains = np.append(0, np.cumsum((~fits).astype(int) - right[order]))
        confidence = max(confidence, _threshold(ranked, len(ranked) - int(gains.argmax())))
    similarity = np.array([trace.first.centroid_similarity for trace in trace_set.traces])[rows]
    return Abstention(min(confidence, _SURE), least_usual(*np.quantile(similarity[right], [0.1, 0.5])))


def check_guarantee(config: Config, has_validation_rows: bool) -> None:
    """Before a fit, which would otherwise end in a classifier that abstains on everything."""
    if config.abstention.max_error is not None and not has_validation_rows:
        raise UnsupportedRuleError(NO_VALIDATION, _NEW_SAMPLE)


def _by_risk_bound(
    trace_set: TraceSet, rules: Rules, config: Config, max_error: float, seen: Collection[str]
) -> Abstention:
    if flaw := trace_set.why_no_guarantee:
        raise UnsupportedRuleError(flaw, _NEW_SAMPLE)
    pairs = zip(trace_set.hashes, trace_set.table.truth.tolist(), strict=True) if trace_set.traces else ()
    new = list({row: at for at, row in enumerate(pairs) if row[0] not in seen}.values())
    if len(new) < (fewest := max(answers_needed(max_error) or 0, 2)):
        raise UnsupportedRuleError(
            f"A guarantee of at most {max_error * 100:g}% errors needs at least {fewest:,} different rows "
            f"that are new to the classifier if none is wrong, and {answers_needed(max_error, 2) or 0:,} if "
            f"two are. There are {len(new):,}."
        )

    table, left_out = trace_set.table, trace_set.left_out
    decision, least = table.decide(rules), _similarity_threshold(table, _OUT_OF_SCOPE_SHARE)
    missed, forecast = _cross_fit(trace_set, rules, config, max_error)
    answered = ~table.ruled_out(rules) & (table.centroid_similarity >= least)
    confidence, wrong = decision.confidence[answered], (missed | (decision.answers != table.truth))[answered]
    distinct = np.isin(np.flatnonzero(answered), new)
    if accepted := accept_most_confident(
        confidence, wrong, forecast[answered], max_error, distinct, left_out
    ):
        return Abstention(_threshold(confidence, accepted), least)
    growth, rate = max(
        outlook(confidence[some], wrong[some], max_error, left_out) for some in (distinct, ...)
    )
    goal, rows = f"guarantee at most {max_error * 100:g}% errors", len(table)
    learnt = f" Rows that it has learnt from ({left_out:,}) count as errors." * bool(left_out)
    if growth > _MAX_GROWTH and growth * rows > _MAX_ROWS:
        raise UnsupportedRuleError(
            f"On {rows:,} validation rows, even its surest answers are about {rate:.0%} wrong, so it cannot "
            f"{goal}.{learnt}",
            "At that rate more rows will not help. Add examples, check the labels, or allow more errors.",
        )
    needed = float(f"{max(growth, 1.25) * rows:.2g}")
    raise UnsupportedRuleError(
        f"The {rows:,} validation rows are too few to {goal}. That takes about {needed:,.0f}.{learnt}"
    )


def _cross_fit(trace_set: TraceSet, rules: Rules, config: Config, max_error: float) -> tuple[Bools, Floats]:
    """Whether each trace is wrong under rules that were fitted without it, and the forecast of that."""
    refit, count = refitter(trace_set, rules, config), len(trace_set.traces)
    _, texts = np.unique(trace_set.hashes, return_inverse=True)  # A text's rows share a fold.
    folds = np.random.default_rng(config.seed).permutation(texts.max() + 1)[texts] % _FOLDS
    wrong, forecast = np.zeros(count, bool), np.zeros(count)
    for fold in np.unique(folds):
        held = folds == fold
        table, own = refit(~held)
        decision, others = table.decide(own), ~held & ~table.ruled_out(own)
        sure, missed = decision.confidence, decision.answers != table.truth
        wrong[held] = missed[held]
        forecast[held] = forecast_errors(sure[others], missed[others], sure[held], max_error)
    return wrong, forecast


def _similarity_threshold(table: Table, share: float) -> float:
    """A little under the value that `share` of the traces fall short of, so that rounding cannot matter."""
    ordinary = np.sort(
        table.centroid_similarity[(table.centroid_similarity != OUT_OF_SCOPE) & (table.truth >= 0)]
    )
    if not len(ordinary) or (least := ordinary[int(share * len(ordinary))]) == NOT_EMBEDDED:
        return OUT_OF_SCOPE + 1e-4
    return float(least) - 1e-4


def _threshold(confidence: Floats, accepted: int) -> float:
    """A threshold that the `accepted` highest values reach, halfway to the next lower one.

    On a value itself, such as that of a frequent text, rounding would decide what abstains.
    """
    if accepted <= 0:
        return ABSTAIN_ALWAYS.confidence
    last = np.sort(confidence)[-accepted:][:1]
    lower = confidence[confidence < last]
    return float(last[0] + lower.max()) / 2 if len(lower) else 0.0

"""How much of the work can go without a person, at what error, and how far the sample can be trusted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ucpof.data.texts import text_hash
from ucpof.evaluation.results import Results, RowResult
from ucpof.scoring.arrays import Bools, Floats
from ucpof.scoring.metrics import wilson
from ucpof.scoring.risk_bound import accept_most_confident

SHARES = (0.25, 0.5, 0.7, 0.8, 0.9, 1.0)
MAX_ERRORS = (0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Automation:
    """What accepting the answers from `min_confidence` up comes to. `coverage` is their share of all rows."""

    coverage: float
    min_confidence: float
    texts: int
    errors: int
    error_rate: float
    error_interval: tuple[float, float]


@dataclass(frozen=True)
class Bound:
    """At 90% confidence, the surest `coverage` of texts have at most `max_error` wrong. It may be 0."""

    max_error: float
    coverage: float


def automation(answers: Results, shares: Iterable[float] = SHARES) -> tuple[Automation, ...]:
    """The shares are fixed before any label is seen, so each interval means what it says."""
    confidence, wrong = _columns(_ranked(answers.rows))
    total, errors = len(answers.rows), np.cumsum(wrong)
    wanted = {min(max(round(share * total), 1), len(confidence)) for share in shares} - {0}
    # A threshold cannot part equal confidences.
    counts = sorted({int((confidence >= confidence[count - 1]).sum()) for count in wanted})
    return tuple(
        Automation(count / total, float(confidence[count - 1]), count, bad, bad / count, wilson(bad, count))
        for count, bad in ((count, int(errors[count - 1])) for count in counts)
    )


def supported_bounds(answers: Results) -> tuple[Bound, ...]:
    """The test behind `tune --max-error`, on the rows that are new to the classifier.

    A row that overlaps its examples or traces may be there for being hard, so it counts as an error.
    """
    fresh = [row for row in answers.rows if row.fresh]
    if not (ranked := _ranked(fresh)):
        return ()
    confidence, wrong = _columns(ranked)
    copies = {(text_hash(row.text), row.truth): at for at, row in enumerate(ranked)}
    distinct = np.isin(np.arange(len(ranked)), list(copies.values()))

    def accepted(max_error: float) -> int:
        test = confidence, wrong, 1 - confidence, max_error, distinct, answers.overlap
        return accept_most_confident(*test)

    return tuple(Bound(max_error, accepted(max_error) / len(fresh)) for max_error in MAX_ERRORS)


def _ranked(rows: Sequence[RowResult]) -> list[RowResult]:
    """Those that a threshold can accept, the most confident first."""
    return sorted((row for row in rows if not row.out_of_scope), key=lambda row: -row.prediction.confidence)


def _columns(rows: Sequence[RowResult]) -> tuple[Floats, Bools]:
    confidence = np.array([row.prediction.confidence for row in rows])
    return confidence, np.array([row.answer != row.truth for row in rows], bool)

"""The labelled texts of an audit, and which of them fit and which report."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ucpof.data.examples import Example
from ucpof.data.texts import LabelledRow, normalize, text_hash
from ucpof.errors import InputError
from ucpof.scoring.arrays import Ints
from ucpof.training.fitted import Fitted
from ucpof.training.sample import as_examples

logger = logging.getLogger(__name__)

MIN_ROWS = 10
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class AuditRows:
    """The first `reported` of `texts` give the metrics. Any others are validation rows."""

    texts: list[str]
    truth: Ints
    reported: int
    seed: int

    @classmethod
    def of(cls, fitted: Fitted, labelled: Sequence[LabelledRow], validation: Sequence[LabelledRow]) -> Self:
        """Leaves out examples, repeats, and validation rows that are also reported."""
        fitted.task.check_supports("audited")
        reported = _usable(labelled, fitted, fitted.data.examples, "labelled")
        others = (
            _usable(validation, fitted, [*fitted.data.examples, *reported], "validation")
            if validation
            else []
        )
        if reused := sum(normalize(row.text) in fitted.traced_texts for row in reported):
            logger.warning(
                "%d of the rows also fitted the classifier, which flatters its own confidence.", reused
            )
        rows = reported + others
        texts, truth = [row.text for row in rows], np.array([row.label for row in rows])
        return cls(texts, truth, len(reported), fitted.config.seed)

    @property
    def fitting(self) -> Ints:
        """The rows that the saved values are fitted on."""
        return np.arange(self.reported if len(self.texts) > self.reported else 0, len(self.texts))

    def held_out(self, predict: Callable[[Ints, Ints], NDArray[Any]]) -> NDArray[Any]:
        """What `predict(rows to fit on, rows to apply to)` gives for each reported row, fitted on others."""
        reported = np.arange(self.reported)
        if len(self.texts) > self.reported:
            return predict(self.fitting, reported)
        folds = np.random.default_rng(self.seed).permutation(self.reported) % _FOLDS
        parts = [predict(reported[folds != fold], reported[folds == fold]) for fold in range(_FOLDS)]
        return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


def _usable(rows: Sequence[LabelledRow], fitted: Fitted, seen: Sequence[Example], kind: str) -> list[Example]:
    learnt = {*fitted.history.removed, *(text_hash(each.text) for each in seen)}
    usable = [row for row in as_examples(rows, fitted.labels) if text_hash(row.text) not in learnt]
    first = {(normalize(row.text), row.label): row for row in reversed(usable)}
    kept = [row for row in usable if first[normalize(row.text), row.label] is row]
    if len(kept) < MIN_ROWS:
        raise InputError(
            f"An audit needs {MIN_ROWS} {kind} rows that repeat no example and no other row. Of the "
            f"{len(rows):,} given, {len(kept)} do not."
        )
    if dropped := len(rows) - len(kept):
        logger.warning("Left out %d %s rows, which repeat an example or another row.", dropped, kind)
    return kept

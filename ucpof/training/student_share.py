"""Sets the share of texts that the student answers, and says what that costs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ucpof.model.scorer import Rules
from ucpof.scoring.metrics import Changes
from ucpof.training.fitted import Fitted

# Of the unlabelled texts that a student learns from.
MIN_TEXTS = 200
MAX_LOSS = 0.005
# A smaller share would save too little time to be worth any loss.
_MIN_PERCENT, _STEP = 20, 5
NO_STUDENT = (
    f"This classifier has no student. One is taught in a fit or refit with {MIN_TEXTS} unlabelled texts or "
    "more, one label a text, no language model, and a student.share other than 0."
)


def with_student_share(fitted: Fitted) -> Fitted:
    """As its settings ask. Calibration and abstention must be set afterwards."""
    share, student = fitted.config.student.share, fitted.model.student
    if not student or share != "auto":
        return _at(fitted, round(100 * float(share)) if student else 0)
    percent = int(np.argmax(np.append(student.curve.losses[:-1], 1) > MAX_LOSS)) - 1
    off = _at(fitted, 0)
    if fitted.trace_set.traces and _changes(_at(fitted, percent), off).gains:
        # The measured rows show a loss beyond chance, so they decide.
        allowed = MAX_LOSS * len(fitted.trace_set.traces)
        while percent > 0 and (lost := _changes(off, _at(fitted, percent))).broken - lost.fixed > allowed:
            percent -= _STEP
    return _at(fitted, percent) if percent >= _MIN_PERCENT else off


def describe_student(fitted: Fitted) -> Iterator[str]:
    if not (student := fitted.model.student):
        if fitted.config.student.share not in ("auto", 0):
            yield NO_STUDENT
        return
    curve, off = student.curve, _at(fitted, 0)
    share = f"the surest {curve.percent}% of the texts" if curve.percent < 100 else "every text"
    yield (
        f"A student, which reads only words and is far quicker than the embedder, answers {share}."
        if curve.percent
        else "A student, which reads only words and is far quicker than the embedder, is turned off."
    ) + " Tune with a student share to change that:"
    for percent in sorted({25, 50, 75, 100, curve.percent} - {0}):
        line = f"  {percent:>3}%: about {max(100 * curve.losses[percent], 0):.1f} points of accuracy lost"
        if fitted.trace_set.traces:
            changes = _changes(off, _at(fitted, percent))
            line += f"; of the measured rows it fixes {changes.fixed:,} and breaks {changes.broken:,}"
        yield line + " (as it is now)" * (percent == curve.percent)


def _at(fitted: Fitted, percent: int) -> Fitted:
    student = fitted.model.student
    student = student and replace(student, curve=replace(student.curve, percent=percent))
    if not student and fitted.trace_set.student_threshold is None:
        return fitted
    trace_set = replace(fitted.trace_set, student_threshold=student.threshold if student else None)
    return replace(fitted.with_model(student=student), trace_set=trace_set)


def _changes(before: Fitted, after: Fitted) -> Changes:
    return Changes.between(*(each.trace_set.table.right(Rules()) for each in (before, after)))

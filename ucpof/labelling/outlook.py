"""How a classifier does on its validation rows, and how far they are from guaranteeing an error rate."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ucpof.data.labels import NO_LABEL, LabelFinder
from ucpof.data.measurements import Trace
from ucpof.data.texts import LabelledRow
from ucpof.errors import InputError
from ucpof.evaluation.automation import MAX_ERRORS
from ucpof.labelling.guessing import head_results
from ucpof.model.embedder import Embedder
from ucpof.model.scorer import Rules, Scorer
from ucpof.scoring import risk_bound
from ucpof.scoring.calibration import MIN_TRACES
from ucpof.scoring.metrics import wilson
from ucpof.system.progress import Progress
from ucpof.training.abstention import fit_abstention
from ucpof.training.fitted import Fitted
from ucpof.training.sample import LOST_ROWS, Measurable, as_examples, rows_to_calibrate
from ucpof.training.trace_set import TraceSet

# Until the rows say otherwise, a forecast allows for this many errors.
_ERRORS = 2
# Nobody would label more rows than both of these for a guarantee.
_MAX_GROWTH, _MAX_ROWS = 5, 5000


@dataclass(frozen=True)
class Goal:
    """What it takes to guarantee `max_error`.

    About `more_rows` are missing: 0 where the rows suffice, and None where more will not help. `share` of the
    texts would be accepted. Until the rows suffice that is a rough figure, and None if they are too few.
    """

    max_error: float
    more_rows: int | None
    share: float | None


@dataclass(frozen=True)
class Outlook:
    """`accuracy` is that of the best guesses on the validation `rows`, with a 95% interval.

    Of those rows, the `learnt` ones repeat an example and count as errors in a guarantee. Unless the last fit
    has `measured` the classifier as it is on all of them, the figures are forecasts, without the language
    model. A `flaw` says why the rows can guarantee nothing.
    """

    rows: int
    learnt: int
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    goals: tuple[Goal, ...]
    measured: bool
    flaw: str = ""


async def outlook(fitted: Fitted, embedder: Embedder, progress: Progress) -> Outlook:
    every, trace_set, rules = fitted.data.other_texts.sampled, fitted.trace_set, fitted.rules
    sampled = [each for each in every if each.fair] or list(every)
    measured = await asyncio.to_thread(_is_measured, fitted, len(sampled))
    if not measured:
        finder, scorer = LabelFinder(fitted.labels), Scorer(fitted.model.scorer.labels, fitted.task)
        rows = [LabelledRow(e.text, e.label if finder.knows(e.label) else NO_LABEL, "") for e in sampled]
        kept, _ = Measurable.of(as_examples(rows, fitted.labels), fitted.data.learnt, sampled)
        results = await head_results(fitted, [each.text for each in kept], embedder, progress)
        traces = tuple(Trace(e.text, e.label, first, None) for e, first in zip(kept, results, strict=True))
        flaw = "" if all(each.fair for each in sampled) else LOST_ROWS
        trace_set = TraceSet("validation", "", "", scorer, traces, len(rows) - len(kept), flaw)
        rules = await asyncio.to_thread(trace_set.table.rules_for_head) if traces else Rules()
    fewest = rows_to_calibrate(sampled, len(fitted.data.examples))

    def figures() -> Outlook:
        goals = tuple(_goal(fitted, trace_set, rules, limit, fewest, measured) for limit in MAX_ERRORS)
        accuracy = interval = None
        if trace_set.traces:
            right = trace_set.table.right(rules.abstaining(None))
            accuracy, interval = float(right.mean()), wilson(int(right.sum()), len(right))
        return Outlook(len(sampled), trace_set.left_out, accuracy, interval, goals, measured, trace_set.flaw)

    return await asyncio.to_thread(figures)


def _is_measured(fitted: Fitted, rows: int) -> bool:
    trace_set = fitted.trace_set
    whole = trace_set.source == "validation" and len(trace_set.traces) + trace_set.left_out >= rows
    return bool(whole and trace_set.traces and not fitted.staleness)


def _goal(
    fitted: Fitted, trace_set: TraceSet, rules: Rules, max_error: float, fewest: int, measured: bool
) -> Goal:
    """A refit measures on the examples until there are the `fewest` rows."""
    count, learnt = len(trace_set.traces), trace_set.left_out
    least = risk_bound.answers_needed(max_error, learnt + _ERRORS) or _MAX_ROWS
    if count < MIN_TRACES:
        return Goal(max_error, max(least, fewest, MIN_TRACES) - count, None)
    table, config = trace_set.table, fitted.config.updated({"abstention": {"max_error": max_error}})
    with suppress(InputError):  # The very test that tuning makes.
        rule = fit_abstention(trace_set, rules, config, fitted.seen if measured else fitted.data.learnt)
        share = float(1 - table.abstains(rules.abstaining(rule)).mean())
        return Goal(max_error, 0 if measured else max(fewest - count, 0), share)

    decision, answered = table.decide(rules), ~table.ruled_out(rules)
    confidence, wrong = decision.confidence[answered], (decision.answers != table.truth)[answered]
    errors = np.cumsum(wrong[np.argsort(-confidence, kind="stable")]).tolist()
    growth, _ = risk_bound.outlook(confidence, wrong, max_error, learnt)
    if errors and not errors[len(errors) // 2] and not learnt:  # No error has shown how rare errors are.
        growth = min(growth, 2 * least / len(errors))
    if growth > _MAX_GROWTH and growth * count > _MAX_ROWS:
        return Goal(max_error, None, None)
    more = max(max(growth, 1.25) * count, fewest) - count
    return Goal(max_error, math.ceil(float(f"{more:.2g}")), _within(errors, max_error) / count or None)


def _within(errors: Sequence[int], max_error: float) -> int:
    """The most answers, the surest first, whose errors are half of the limit: a proof needs a margin."""
    return max((at for at, bad in enumerate(errors, 1) if bad <= at * max_error / 2), default=0)

"""The report's charts. They hold no text of the user's, which the page sets and escapes itself."""

from dataclasses import astuple, dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ucpof.evaluation.metrics import Metrics, ResultArrays
from ucpof.evaluation.report.drawing import BLUE, GREEN, GREY, INK, ORANGE, Chart, draw, label_shares
from ucpof.evaluation.results import Results
from ucpof.fitting.tuning import trade_offs
from ucpof.scoring.metrics import reliability
from ucpof.state.fitted import Fitted

_LONGEST = 10


@dataclass(frozen=True)
class _Shown:
    columns: ResultArrays
    metrics: Metrics
    fitted: Fitted
    answers: Results


def draw_charts(answers: Results, metrics: Metrics, fitted: Fitted) -> list[Chart]:
    shown = _Shown(ResultArrays.of(answers), metrics, fitted, answers)
    empty = () if shown.columns.asked.any() else (_uncertainty, _coverage, _lengths)
    return [draw(partial(plot, shown), *words) for plot, words in _CHARTS.items() if plot not in empty]


def _mark(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", color=ORANGE, markersize=8, label="as set", clip_on=False, zorder=3)


def _uncertainty(shown: _Shown, axes: Axes) -> None:
    columns, threshold = shown.columns, shown.fitted.policy.threshold
    values, wrong = columns.uncertainty[columns.asked], (columns.first != columns.truth)[columns.asked]
    bins = np.linspace(values.min() - 0.05, values.max() + 0.05, 31).tolist()
    axes.hist(values[~wrong], bins, color=BLUE, alpha=0.6, label="first pass right")
    axes.hist(values[wrong], bins, color=ORANGE, alpha=0.75, label="first pass wrong")
    at = min(max(threshold, bins[0]), bins[-1])
    axes.axvline(at, color=INK, linestyle="--", label=f"threshold {threshold:.2f}")
    axes.set(xlabel="LSFU", ylabel="texts")
    axes.margins(y=0.3)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _coverage(shown: _Shown, axes: Axes) -> None:
    columns, metrics = shown.columns, shown.metrics
    caught = np.append(0, np.cumsum((columns.first != columns.truth)[np.argsort(-columns.uncertainty)]))
    axes.plot([0, 1], [0, 1], ":", color=GREY, label="a random gate")
    if metrics.error_coverage is not None:
        axes.plot(np.linspace(0, 1, len(caught)), caught / caught[-1], color=BLUE, label="LSFU")
        _mark(axes, metrics.trigger_rate, metrics.error_coverage)
    label_shares(axes, "trigger rate", "error coverage")


def _cost(shown: _Shown, axes: Axes) -> None:
    fitted, metrics = shown.fitted, shown.metrics
    if count := len(fitted.trace_set.traces):
        points = trade_offs(fitted.trace_set, fitted.policy, np.linspace(0, 1, 41).tolist())
        curve = [point.tokens_per_text for point in points], [point.accuracy for point in points]
        axes.plot(*curve, color=BLUE, label=f"all thresholds, on {count:,} traces")
    axes.plot(0, metrics.prior_alone.accuracy, "s", color=GREY, label="prior alone")
    _mark(axes, metrics.tokens_per_text, metrics.accuracy)
    axes.margins(y=0.4)
    axes.set_ylim(max(axes.get_ylim()[0], -0.01), min(axes.get_ylim()[1], 1.01))
    label_shares(axes, "tokens a text", "accuracy", x_is_share=False)


def _risk(shown: _Shown, axes: Axes) -> None:
    columns, metrics = shown.columns, shown.metrics
    accepted = np.arange(1, metrics.texts + 1)
    errors = np.cumsum(~columns.right[np.argsort(-columns.confidence)])
    axes.plot(accepted / metrics.texts, errors / accepted, color=BLUE, label="most confident first")
    if bound := shown.fitted.config.abstention.max_error:
        axes.axhline(bound, color=INK, linestyle="--", label="error guarantee")
    if metrics.accepted_error is not None:
        _mark(axes, 1 - metrics.abstention_rate, metrics.accepted_error)
    axes.set_ylim(bottom=0)
    label_shares(axes, "coverage: answers accepted", "risk: errors among them")


def _reliability(shown: _Shown, axes: Axes) -> None:
    sizes, claimed, seen = reliability(shown.columns.confidence, shown.columns.right)
    axes.plot([0, 1], [0, 1], ":", color=GREY, label="perfect")
    axes.plot(claimed, seen, color=BLUE, label=f"ECE {shown.metrics.ece:.3f}")
    axes.scatter(claimed, seen, 12 + 400 * sizes / sizes.sum(), color=BLUE, alpha=0.7, clip_on=False)
    label_shares(axes, "confidence", "accuracy")


def _lengths(shown: _Shown, axes: Axes) -> None:
    lengths = np.minimum([astuple(row.lengths) for row in shown.answers.rows if row.lengths], _LONGEST)
    counts = np.arange(lengths.min(), lengths.max() + 1)
    true, *others = (lengths[:, :, None] == counts).mean(axis=0)
    axes.bar(counts, true, color=GREY, alpha=0.5, label="true labels")
    lines = {"model, before calibration": ORANGE, "model, after calibration": BLUE, "final answers": GREEN}
    for shares, (name, color) in zip(others, lines.items(), strict=True):
        axes.plot(counts, shares, "o-", color=color, markersize=4, label=name)
    axes.set_xticks(counts, [f"{count}+" if count == _LONGEST else str(count) for count in counts])
    axes.set_ylim(0, 1.6 * max(true.max(), np.max(others)))
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(1, axes.get_ylim()[1])])
    label_shares(axes, "tokens in the label", "texts", x_is_share=False)


# Each chart's title and caption.
_CHARTS = {
    _uncertainty: ("Uncertainty", "Texts to the right of the threshold get neighbors and a second pass."),
    _coverage: ("Error coverage against trigger rate", "The first-pass errors that go on to reflection."),
    _cost: ("Accuracy against cost", "The line is for the traces, and the marks for the texts here."),
    _risk: ("Risk against coverage", "What accepting only the most confident answers leaves wrong."),
    _reliability: ("Reliability", "On the diagonal, confidence means what it says. Area shows texts."),
    _lengths: ("Label length", "How often the first pass picks short and long labels among its candidates."),
}

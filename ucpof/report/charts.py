"""The report's charts. They hold no text of the user's, which the page sets and escapes itself."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ucpof.evaluation import Answers
from ucpof.figures import Columns, Figures
from ucpof.fitted import Fitted
from ucpof.scoring.metrics import reliability
from ucpof.trade_off import trade_offs

_BLUE, _ORANGE, _GREY, _INK = "#2b6cb0", "#dd6b20", "#a0aec0", "#1a202c"


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    source: str


@dataclass(frozen=True)
class _Shown:
    columns: Columns
    figures: Figures
    fitted: Fitted


def draw_charts(answers: Answers, figures: Figures, fitted: Fitted) -> list[Chart]:
    shown = _Shown(Columns.of(answers), figures, fitted)
    return [Chart(title, caption, _draw(plot, shown)) for plot, title, caption in _CHARTS]


def _draw(plot: Callable[[Axes, _Shown], None], shown: _Shown) -> str:
    figure = Figure(figsize=(4.6, 3.2), layout="constrained")
    axes = figure.subplots()
    plot(axes, shown)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#edf2f7")
    axes.set_axisbelow(True)
    axes.legend(frameon=False, fontsize=9)
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _shares(axes: Axes, x: str, y: str, *, x_is_share: bool = True) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if x_is_share:
        axes.set_xlim(-0.02, 1.02)
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _mark(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", color=_ORANGE, markersize=8, label="as set", clip_on=False, zorder=3)


def _uncertainty(axes: Axes, shown: _Shown) -> None:
    values, threshold = shown.columns.uncertainty, shown.fitted.policy.threshold
    wrong = shown.columns.first != shown.columns.truth
    bins = np.linspace(values.min() - 0.05, values.max() + 0.05, 31).tolist()
    axes.hist(values[~wrong], bins, color=_BLUE, alpha=0.6, label="first pass right")
    axes.hist(values[wrong], bins, color=_ORANGE, alpha=0.75, label="first pass wrong")
    axes.axvline(
        min(max(threshold, bins[0]), bins[-1]), color=_INK, linestyle="--", label=f"threshold {threshold:.2f}"
    )
    axes.set(xlabel="LSFU", ylabel="texts")
    axes.margins(y=0.3)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _coverage(axes: Axes, shown: _Shown) -> None:
    columns, figures = shown.columns, shown.figures
    caught = np.append(0, np.cumsum((columns.first != columns.truth)[np.argsort(-columns.uncertainty)]))
    axes.plot([0, 1], [0, 1], ":", color=_GREY, label="a random gate")
    if figures.error_coverage is not None:
        axes.plot(np.linspace(0, 1, len(caught)), caught / caught[-1], color=_BLUE, label="LSFU")
        _mark(axes, figures.trigger_rate, figures.error_coverage)
    _shares(axes, "trigger rate", "error coverage")


def _cost(axes: Axes, shown: _Shown) -> None:
    fitted, figures = shown.fitted, shown.figures
    if count := len(fitted.recording.traces):
        points = trade_offs(fitted.recording, fitted.policy, np.linspace(0, 1, 41).tolist())
        curve = [point.tokens_per_text for point in points], [point.accuracy for point in points]
        axes.plot(*curve, color=_BLUE, label=f"other thresholds, on {count:,} traces")
    axes.plot(0, figures.prior_alone.accuracy, "s", color=_GREY, label="prior alone")
    _mark(axes, figures.tokens_per_text, figures.accuracy)
    axes.margins(y=0.4)
    axes.set_ylim(max(axes.get_ylim()[0], -0.01), min(axes.get_ylim()[1], 1.01))
    _shares(axes, "tokens a text", "accuracy", x_is_share=False)


def _risk(axes: Axes, shown: _Shown) -> None:
    columns, figures = shown.columns, shown.figures
    accepted = np.arange(1, figures.texts + 1)
    errors = np.cumsum(~columns.right[np.argsort(-columns.confidence)])
    axes.plot(accepted / figures.texts, errors / accepted, color=_BLUE, label="most confident first")
    if promise := shown.fitted.config.abstention.max_error:
        axes.axhline(promise, color=_INK, linestyle="--", label="promise")
    if figures.accepted_error is not None:
        _mark(axes, 1 - figures.abstention_rate, figures.accepted_error)
    axes.set_ylim(bottom=0)
    _shares(axes, "coverage: answers accepted", "risk: errors among them")


def _reliability(axes: Axes, shown: _Shown) -> None:
    sizes, claimed, seen = reliability(shown.columns.confidence, shown.columns.right)
    axes.plot([0, 1], [0, 1], ":", color=_GREY, label="perfect")
    axes.plot(claimed, seen, color=_BLUE, label=f"ECE {shown.figures.ece:.3f}")
    axes.scatter(claimed, seen, 12 + 400 * sizes / sizes.sum(), color=_BLUE, alpha=0.7, clip_on=False)
    _shares(axes, "confidence", "accuracy")


_CHARTS = [
    (_uncertainty, "Uncertainty", "Texts to the right of the threshold get neighbors and a second pass."),
    (
        _coverage,
        "Error coverage against trigger rate",
        "The share of first-pass errors that the gate sends on.",
    ),
    (_cost, "Accuracy against cost", "From no text triggered, on the left, to all of them."),
    (_risk, "Risk against coverage", "What accepting only the most confident answers leaves wrong."),
    (
        _reliability,
        "Reliability",
        "On the diagonal, confidence means what it says. A dot's area shows its texts.",
    ),
]

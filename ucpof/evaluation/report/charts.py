"""The report's charts. They hold no text of the user's, which the page sets and escapes itself."""

import base64
import io
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ucpof.evaluation.automation import automation
from ucpof.evaluation.metrics import Metrics, ResultArrays
from ucpof.evaluation.report.wording import asked, confidence, counted, has_gate
from ucpof.evaluation.results import Results
from ucpof.llm.gate import ALWAYS, NEVER
from ucpof.scoring.arrays import Bools, Ints
from ucpof.scoring.metrics import reliability
from ucpof.training.fitted import Fitted
from ucpof.training.tuning import trade_offs

# A chart of fewer texts shows only noise.
MIN_TEXTS = 20
_LONGEST = 10

BLUE, ORANGE, GREEN, GREY, INK = "#2b6cb0", "#dd6b20", "#2f855a", "#a0aec0", "#1a202c"


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    source: str


def draw(plot: Callable[[Axes], None], title: str, caption: str) -> Chart:
    figure = Figure(figsize=(4.6, 3.2), layout="constrained")
    axes = figure.subplots()
    plot(axes)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#edf2f7")
    axes.set_axisbelow(True)
    axes.legend(frameon=False, fontsize=9)
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return Chart(title, caption, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())


def label_shares(axes: Axes, x: str, y: str, *, x_is_share: bool = True) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if x_is_share:
        axes.set_xlim(-0.02, 1.02)
        axes.xaxis.set_major_formatter(PercentFormatter(1))


@dataclass(frozen=True)
class Charts:
    answers: Results
    columns: ResultArrays
    metrics: Metrics
    fitted: Fitted

    @property
    def _threshold(self) -> float:
        return self.fitted.model.llm.policy.threshold if self.fitted.model.llm else NEVER

    def risk(self) -> Chart | None:
        if self.metrics.texts < MIN_TEXTS or not self.metrics.automation:
            return None
        return draw(self._risk, "Errors against the share automated", "")

    def internals(self) -> Iterator[Chart]:
        """Those that apply to this classifier and have enough texts. Each caption says how many."""
        count, threshold = self.metrics.texts, self._threshold
        if count >= MIN_TEXTS:
            caption = f"On the diagonal, confidence means what it says. Areas show the {count:,} texts."
            yield draw(self._reliability, "Reliability", caption)
        if asked(self.metrics) < MIN_TEXTS:
            return
        texts = f"the {asked(self.metrics):,} texts" + " outside the fast lane" * bool(self.metrics.skip_rate)
        if has_gate(self.metrics, self.fitted):
            rule = "Those to the right of the threshold reflect."
            if not ALWAYS < threshold < NEVER:
                rule = f"The gate is set so that {'no' if threshold >= NEVER else 'every'} text reflects."
            yield draw(self._uncertainty, "Uncertainty", f"Of {texts}. {rule}")
            if self._first_wrong.any():
                caption = f"The first-pass errors that a threshold would send to reflection, among {texts}."
                yield draw(self._coverage, "Error coverage against trigger rate", caption)
            if len(self.fitted.trace_set.traces) >= MIN_TEXTS and not self.fitted.staleness:
                caption = "The line is for the traces, and the marks for the texts here."
                yield draw(self._cost, "Accuracy against cost", caption)
        if self.fitted.task.has_one_answer and np.ptp(self._token_counts):
            caption = f"How often the first pass picks short and long labels, among {texts}."
            yield draw(self._lengths, "Label length", caption)

    def omission(self) -> str | None:
        if not 0 < (count := asked(self.metrics)) < MIN_TEXTS:
            return None
        return f"The language model read only {counted(count, 'text')}, which is too few to chart its work."

    @property
    def _first_wrong(self) -> Bools:
        return ~self.columns.first_guess_right[self.columns.asked]

    @property
    def _token_counts(self) -> Ints:
        rows = zip(self.answers.rows, self.columns.asked, strict=True)
        return np.minimum([astuple(row.lengths) for row, read in rows if read and row.lengths], _LONGEST)

    def _risk(self, axes: Axes) -> None:
        metrics, points = self.metrics, automation(self.answers, np.linspace(0.1, 1, 91).tolist())
        coverage = [point.coverage for point in points]
        low, high = np.transpose([point.error_interval for point in points])
        style = "-" if len(points) > 1 else "s"
        axes.plot(coverage, [point.error_rate for point in points], style, color=BLUE, label="in these texts")
        axes.fill_between(coverage, low, high, color=BLUE, alpha=0.15, linewidth=0, label="95% interval")
        if bound := self.fitted.error_guarantee:
            axes.axhline(bound, color=INK, linestyle="--", label="error guarantee")
        if metrics.accepted_error is not None:
            _mark(axes, 1 - metrics.abstention_rate, metrics.accepted_error)
        axes.set_ylim(0, min(1.02, 1.3 * axes.get_ylim()[1]))
        label_shares(axes, "automated, the most confident first", "errors among them")

    def _reliability(self, axes: Axes) -> None:
        sizes, claimed, seen = reliability(self.columns.confidence, self.columns.guess_right)
        axes.plot([0, 1], [0, 1], ":", color=GREY, label="perfect")
        axes.plot(claimed, seen, color=BLUE, label=f"ECE {self.metrics.ece:.3f}")
        axes.scatter(claimed, seen, 12 + 400 * sizes / sizes.sum(), color=BLUE, alpha=0.7, clip_on=False)
        label_shares(axes, confidence(self.metrics), "best guesses that are right")

    def _uncertainty(self, axes: Axes) -> None:
        values, wrong = self.columns.uncertainty[self.columns.asked], self._first_wrong
        bins = np.linspace(values.min() - 0.05, values.max() + 0.05, 31).tolist()
        axes.hist(values[~wrong], bins, color=BLUE, alpha=0.6, label="first pass right")
        axes.hist(values[wrong], bins, color=ORANGE, alpha=0.75, label="first pass wrong")
        if ALWAYS < (threshold := self._threshold) < NEVER:
            axes.axvline(threshold, color=INK, linestyle="--", label=f"threshold {threshold:.2f}")
        axes.set(xlabel="LSFU", ylabel="texts")
        axes.margins(y=0.3)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))

    def _coverage(self, axes: Axes) -> None:
        columns, wrong = self.columns, self._first_wrong
        caught = np.append(0, np.cumsum(wrong[np.argsort(-columns.uncertainty[columns.asked])]))
        axes.plot([0, 1], [0, 1], ":", color=GREY, label="a random gate")
        axes.plot(np.linspace(0, 1, len(caught)), caught / caught[-1], color=BLUE, label="LSFU")
        reflected = columns.reflected[columns.asked]
        _mark(axes, float(reflected.mean()), float(reflected[wrong].mean()))
        label_shares(axes, "trigger rate", "error coverage")

    def _cost(self, axes: Axes) -> None:
        trace_set, metrics = self.fitted.trace_set, self.metrics
        points = trade_offs(trace_set, self.fitted.rules, np.linspace(0, 1, 41).tolist())
        curve = [point.tokens_per_text for point in points], [point.accuracy or 0 for point in points]
        axes.plot(*curve, color=BLUE, label=f"all thresholds, on {len(trace_set.traces):,} traces")
        axes.plot(0, metrics.prior_alone.accuracy, "s", color=GREY, label="prior alone")
        _mark(axes, metrics.tokens_per_text, metrics.accuracy)
        axes.margins(y=0.4)
        axes.set_ylim(max(axes.get_ylim()[0], -0.01), min(axes.get_ylim()[1], 1.01))
        label_shares(axes, "tokens a text", "accuracy", x_is_share=False)

    def _lengths(self, axes: Axes) -> None:
        lengths = self._token_counts
        counts = np.arange(lengths.min(), lengths.max() + 1)
        true, *others = (lengths[:, :, None] == counts).mean(axis=0)
        axes.bar(counts, true, color=GREY, alpha=0.5, label="true labels")
        names = "model, before calibration", "model, after calibration", "final answers"
        for shares, name, color in zip(others, names, (ORANGE, BLUE, GREEN), strict=True):
            axes.plot(counts, shares, "o-", color=color, markersize=4, label=name)
        axes.set_xticks(counts, [f"{count}+" if count == _LONGEST else str(count) for count in counts])
        axes.set_ylim(0, 1.6 * max(true.max(), np.max(others)))
        axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(1, axes.get_ylim()[1])])
        label_shares(axes, "tokens in the label", "texts", x_is_share=False)


def _mark(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", color=ORANGE, markersize=8, label="as set", clip_on=False, zorder=3)

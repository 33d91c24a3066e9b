"""The charts of the audits' reports. Like the main report's, they hold no text of the user's."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ucpof.evaluation.audits.b_score import BScoreAudit
from ucpof.evaluation.audits.calidist import CaliDistAudit
from ucpof.evaluation.report.charts import BLUE, GREEN, GREY, ORANGE, Chart, draw, label_shares

MAX_BARS = 30


def draw_charts(audit: CaliDistAudit | BScoreAudit) -> list[Chart]:
    if isinstance(audit, CaliDistAudit):
        return [
            draw(partial(_reliability, audit), "Reliability", "On the diagonal, confidence equals accuracy."),
            draw(partial(_scores, audit), "ECE and Brier score", "Lower is better."),
        ]
    return [
        draw(partial(_verification, audit), "Verification", "Right answers accepted, wrong ones rejected."),
        draw(partial(_biases, audit), "B-score by label", "In the order of the table below."),
    ]


def _reliability(audit: CaliDistAudit, axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], ":", color=GREY, label="perfect")
    colors = {"CaliDist": BLUE, "no calibration": ORANGE, "default confidence": GREEN}
    for each in audit.methods:
        if color := colors.get(each.method):
            sizes, claimed, seen = np.transpose(each.bins)
            axes.plot(claimed, seen, color=color, label=each.method)
            axes.scatter(claimed, seen, 8 + 300 * sizes / sizes.sum(), color=color, alpha=0.6, clip_on=False)
    label_shares(axes, "confidence", "accuracy")


def _scores(audit: CaliDistAudit, axes: Axes) -> None:
    positions = -np.arange(len(audit.methods))
    axes.barh(positions + 0.2, [each.ece for each in audit.methods], 0.4, color=BLUE, label="ECE")
    axes.barh(positions - 0.2, [each.brier for each in audit.methods], 0.4, color=GREY, label="Brier")
    axes.set_yticks(positions, [each.method for each in audit.methods], fontsize=8)
    axes.margins(x=0.5)


def _verification(audit: BScoreAudit, axes: Axes) -> None:
    values = np.array([each.accuracy for each in audit.methods])
    spread = np.abs(np.transpose([each.accuracy_interval for each in audit.methods]) - values)
    positions = -np.arange(len(values))
    axes.errorbar(values, positions, xerr=spread, fmt="o", color=BLUE, label="with its 95% interval")
    axes.set_yticks(positions, [each.method for each in audit.methods], fontsize=9)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.margins(y=0.3)


def _biases(audit: BScoreAudit, axes: Axes) -> None:
    shown = audit.labels[:MAX_BARS]
    axes.bar(
        np.arange(1, len(shown) + 1),
        [each.b_score for each in shown],
        yerr=[each.standard_error or 0 for each in shown],
        color=[ORANGE if each.favoured else BLUE for each in shown],
        label="mean and standard error",
    )
    axes.set(xlabel="row of the table", ylabel="B")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))

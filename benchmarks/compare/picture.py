"""Accuracy against cost, for the systems that were timed on all of the eight English sets."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from benchmarks.compare.cells import ENGLISH
from benchmarks.compare.tables import Results, speed
from benchmarks.estimates import margin, mean
from ucpof.evaluation.report.charts import BLUE, GREY


def draw(results: Results, file: Path) -> None:
    """The bars are 95% intervals, so a system that ran on fewer rows has a longer one."""
    figure = Figure((8, 5.5), dpi=130, layout="constrained")
    axes = figure.subplots()
    for name, own in results.items():
        if not all(task in own and own[task].seconds for task in ENGLISH):
            continue
        cost = np.mean([1000 / speed(own[task]) for task in ENGLISH])
        accuracy = 100 * np.mean([mean(task, own[task].right) for task in ENGLISH], axis=0)
        ours = own[ENGLISH[0]].trigger_rate is not None
        axes.errorbar(cost, accuracy[0], margin(accuracy), fmt="o", color=BLUE if ours else GREY, linewidth=1)
        label, location = f"ucpof {name}" if ours else name, (cost, accuracy[0])
        axes.annotate(label, location, (6, 0), textcoords="offset points", va="center", fontsize=8)
    axes.set(xscale="log", xlabel="milliseconds a text (log scale)", ylabel="mean accuracy on eight sets, %")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(0.2, 0.03)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(file)

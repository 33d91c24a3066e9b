"""Accuracy against cost, for the systems that were timed on all rows of the eight English sets."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from benchmarks.compare.cells import ENGLISH
from benchmarks.compare.tables import Results, speed
from ucpof.report.drawing import BLUE, GREY


def draw(results: Results, file: Path) -> None:
    figure = Figure((7.5, 4.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    rows = max(len(result.truth) for own in results.values() for result in own.values())
    for name, own in results.items():
        if not all(task in own and own[task].seconds and len(own[task].truth) == rows for task in ENGLISH):
            continue
        cost = np.mean([1000 / speed(own[task]) for task in ENGLISH])
        accuracy = np.mean([100 * np.mean(own[task].right) for task in ENGLISH])
        ours = own[ENGLISH[0]].trigger_rate is not None
        axes.plot(cost, accuracy, "o", color=BLUE if ours else GREY, markersize=8)
        label = f"ucpof {name}" if ours else name
        axes.annotate(label, (cost, accuracy), (8, 0), textcoords="offset points", va="center", fontsize=9)
    axes.set(xscale="log", xlabel="milliseconds a text (log scale)", ylabel="mean accuracy on eight sets, %")
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.margins(0.25, 0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(file)

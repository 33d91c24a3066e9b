"""What all charts have in common."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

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

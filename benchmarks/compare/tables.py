"""The results as Markdown. A figure that was not measured is a dash."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from benchmarks.compare.cells import ENGLISH, TASKS, Result
from benchmarks.estimates import Estimate, markdown, mean, written
from ucpof.scoring import metrics

Results = dict[str, dict[str, Result]]

_PAIRS = [
    *((name, other) for name in ("fast", "cpu") for other in ("Logistic regression, E5", "SetFit, E5")),
    *(("cpu", other) for other in ("fast", "cpu, always retrieving", "paper", "Zero-shot pipeline")),
    ("cpu, fast lane", "cpu"),
    *(("fast-base", other) for other in ("Logistic regression, E5-base", "SetFit, E5-base")),
    *(("cpu-large", other) for other in ("cpu, prior alone", "cpu-large, prior alone", "cpu")),
]


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def speed(result: Result) -> float | None:
    return len(result.right) / result.seconds if result.seconds else None


def _in_scope_accuracy(result: Result) -> float | None:
    fits = np.not_equal(result.truth, result.no_label)
    return None if fits.all() else np.mean(result.right, where=fits)


def _right_labels_lost(result: Result) -> float | None:
    right = np.not_equal(result.truth, result.no_label) & result.guessed_right
    return np.mean(result.abstained, where=right) if result.abstained else None


_FIGURES: dict[str, tuple[Callable[[Result], float | None], Callable[[float], str]]] = {
    "Test rows": (lambda result: len(result.right), _rounded),
    "Accuracy, %": (lambda result: np.mean(result.right), _percent),
    "Accuracy on the texts that fit a label, %": (_in_scope_accuracy, _percent),
    "Right labels that abstain, %": (_right_labels_lost, _percent),
    "Macro-F1, %": (lambda r: metrics.macro_f1(np.array(r.truth), np.array(r.answers)), _percent),
    "ECE": (lambda r: metrics.ece(np.array(r.confidence), np.array(r.guessed_right)), "{:.3f}".format),
    "Fitting, seconds": (lambda result: result.fit_seconds, _rounded),
    "Texts a second": (speed, _rounded),
    "Tokens a text": (lambda result: result.tokens or None, _rounded),
    "Peak memory, GB": (lambda result: result.peak_gb, "{:.1f}".format),
    "Triggered, %": (lambda result: result.trigger_rate, _percent),
    "In the fast lane, %": (lambda result: result.skip_rate, _percent),
}


def tables(results: Results) -> Iterator[str]:
    for title, (figure, write) in _FIGURES.items():
        rows = {name: {task: figure(each) for task, each in own.items()} for name, own in results.items()}
        yield _table(title, rows, write)
    pairs = [(one, other) for one, other in _PAIRS if one in results and other in results]
    rows = {f"{one} − {other}": _differences(results[one], results[other]) for one, other in pairs}
    yield _table("Differences in accuracy on the rows that both have, with 95% intervals", rows, written)


def _differences(one: dict[str, Result], other: dict[str, Result]) -> dict[str, Estimate]:
    return {
        task: mean(task, [a - b for a, b in zip(one[task].right, other[task].right, strict=False)])
        for task in one.keys() & other.keys()
    }


def _table(title: str, rows: dict[str, dict], write: Callable) -> str:
    """The mean is over the eight English sets, and is given only where all of them ran."""

    def cells(values: dict) -> Sequence[str]:
        english = [values.get(task) for task in ENGLISH]
        average = None if any(each is None for each in english) else np.mean(english, axis=0)
        others = [values.get(task) for task in TASKS[len(ENGLISH) :]]
        return ["–" if each is None else write(each) for each in (*english, average, *others)]

    shown = [[name, *cells(values)] for name, values in rows.items() if any(map(np.any, values.values()))]
    return markdown(f"### {title}", ["", *ENGLISH, "Mean", *TASKS[len(ENGLISH) :]], shown)

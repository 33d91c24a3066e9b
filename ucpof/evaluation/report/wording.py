"""Figures in words, the same in the terminal and in the report."""

from dataclasses import dataclass

from ucpof.evaluation.metrics import Interval, Metrics, Quality


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def stages(metrics: Metrics) -> TextTable:
    named: dict[str, Quality] = {"ucpof": metrics}
    if metrics.labels:  # Multiple choice has one pass and no prior.
        named |= {"first pass alone": metrics.first_pass_alone, "prior alone": metrics.prior_alone}
    rows = [
        [
            name,
            with_interval(each.accuracy, each.accuracy_interval),
            with_interval(each.macro_f1, each.macro_f1_interval),
        ]
        for name, each in named.items()
    ]
    return TextTable([f"{metrics.texts:,} texts", "accuracy (95% interval)", "macro-F1 (95% interval)"], rows)


def by_label(metrics: Metrics) -> TextTable:
    rows = [
        [str(each.label), f"{each.texts:,}", *map(percent, (each.precision, each.recall, each.f1))]
        for each in metrics.labels
    ]
    return TextTable(["label", "texts", "precision", "recall", "F1"], rows)


def facts(metrics: Metrics) -> dict[str, str]:
    gate = f"{percent(metrics.trigger_rate)} of texts triggered"
    if metrics.gate_auroc is not None:
        coverage = percent(metrics.error_coverage)
        gate += f", with {coverage} of first-pass errors; AUROC {metrics.gate_auroc:.3f}"
    speed = f", {metrics.texts_per_second:.1f} texts a second" if metrics.texts_per_second else ""
    found = {
        "Gate": gate,
        "Reflection": f"fixed {metrics.fixed:,} answers and broke {metrics.broken:,}",
        "Confidence": f"ECE {metrics.ece:.3f}, Brier score {metrics.brier:.3f}",
        "Cost": f"{metrics.tokens_per_text:.0f} tokens a text{speed}",
    }
    if metrics.skip_rate == 1:
        del found["Gate"], found["Reflection"]
    if metrics.skip_rate:
        found["Fast lane"] = f"{percent(metrics.skip_rate)} of texts, with no model call"
    if metrics.abstention_rate:
        error = metrics.accepted_error
        others = "" if error is None else f"; {percent(error)} of the others are wrong"
        found["Abstention"] = f"{percent(metrics.abstention_rate)} of texts{others}"
    if (auroc := metrics.out_of_scope_auroc) is not None:
        found["Unknown labels"] = f"confidence tells their rows from the rest at AUROC {auroc:.3f}"
    if metrics.overlap:
        found["Overlap"] = f"{metrics.overlap:,} texts are examples or traces, which flatters these metrics"
    return found


def with_interval(share: float, interval: Interval) -> str:
    return f"{share:.1%} ({interval[0] * 100:.1f} to {interval[1] * 100:.1f})"

"""Figures in words, the same in the terminal and in the report."""

from dataclasses import dataclass

from ucpof.evaluation.metrics import Figures, Interval


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def stages(figures: Figures) -> Grid:
    named = {
        "ucpof": figures,
        "first pass alone": figures.first_pass_alone,
        "prior alone": figures.prior_alone,
    }
    if not figures.labels:  # Multiple choice has one pass and no prior.
        named = {"ucpof": figures}
    rows = [
        [
            name,
            with_interval(each.accuracy, each.accuracy_interval),
            with_interval(each.macro_f1, each.macro_f1_interval),
        ]
        for name, each in named.items()
    ]
    return Grid([f"{figures.texts:,} texts", "accuracy (95% interval)", "macro-F1 (95% interval)"], rows)


def by_label(figures: Figures) -> Grid:
    rows = [
        [str(each.label), f"{each.texts:,}", *map(percent, (each.precision, each.recall, each.f1))]
        for each in figures.labels
    ]
    return Grid(["label", "texts", "precision", "recall", "F1"], rows)


def facts(figures: Figures) -> dict[str, str]:
    gate = f"{percent(figures.trigger_rate)} of texts triggered"
    if figures.gate_auroc is not None:
        gate += (
            f", with {percent(figures.error_coverage)} of first-pass errors; AUROC {figures.gate_auroc:.3f}"
        )
    speed = f", {figures.texts_per_second:.1f} texts a second" if figures.texts_per_second else ""
    found = {
        "Gate": gate,
        "Reflection": f"fixed {figures.fixed:,} answers and broke {figures.broken:,}",
        "Confidence": f"ECE {figures.ece:.3f}, Brier score {figures.brier:.3f}",
        "Cost": f"{figures.tokens_per_text:.0f} tokens a text{speed}",
    }
    if figures.skip_rate:
        found["Fast lane"] = f"{percent(figures.skip_rate)} of texts, with no model call"
    if figures.abstention_rate:
        others = (
            ""
            if figures.accepted_error is None
            else f"; {percent(figures.accepted_error)} of the others are wrong"
        )
        found["Abstention"] = f"{percent(figures.abstention_rate)} of texts{others}"
    if figures.out_of_scope_auroc is not None:
        found["Unknown labels"] = (
            f"confidence tells their rows from the rest at AUROC {figures.out_of_scope_auroc:.3f}"
        )
    if figures.overlap:
        found["Overlap"] = (
            f"{figures.overlap:,} texts are examples or traces too, which flatters these figures"
        )
    return found


def with_interval(share: float, interval: Interval) -> str:
    return f"{share:.1%} ({interval[0] * 100:.1f} to {interval[1] * 100:.1f})"

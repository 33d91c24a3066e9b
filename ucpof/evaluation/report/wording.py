"""Figures in words, the same in the terminal and in the report."""

from dataclasses import dataclass

from ucpof.data.counting import ABSTAINING_COUNTS
from ucpof.data.prediction import confidence_name
from ucpof.evaluation.metrics import Interval, Metrics, Quality
from ucpof.scoring.metrics import wilson
from ucpof.scoring.risk_bound import answers_needed
from ucpof.training.fitted import Fitted


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def with_interval(share: float | None, interval: Interval | None) -> str:
    return f"{percent(share)} ({interval[0] * 100:.1f} to {interval[1] * 100:.1f})" if interval else "-"


def interval_note(interval: Interval) -> str:
    return f"(95% interval {interval[0]:.1%} to {interval[1]:.1%})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def confidence(metrics: Metrics) -> str:
    return confidence_name(metrics.calibrated)


def asked(metrics: Metrics) -> int:
    """How many texts the language model read."""
    return round((1 - metrics.skip_rate) * metrics.texts)


def has_gate(metrics: Metrics, fitted: Fitted) -> bool:
    return bool(asked(metrics) and fitted.model.llm and fitted.model.llm.prompts.neighbors)


def stages(metrics: Metrics) -> TextTable:
    """A stage is there only if it can differ from the whole. Multiple choice has one pass and no head."""
    named: dict[str, Quality] = {"ucpof": metrics}
    if metrics.trigger_rate:
        named["first pass alone"] = metrics.first_pass_alone
    if metrics.labels and asked(metrics):
        named["no language model"] = metrics.prior_alone
    rows = [
        [
            name,
            with_interval(each.accuracy, each.accuracy_interval),
            with_interval(each.macro_f1, each.macro_f1_interval),
            with_interval(each.micro_f1, each.micro_f1_interval),
        ]
        for name, each in named.items()
    ]
    scores = "accuracy" if metrics.micro_f1 is None else "exact match", "macro-F1", "micro-F1"
    header = [counted(metrics.texts, "text"), *(f"{name} (95% interval)" for name in scores)]
    width = 4 if metrics.micro_f1 is not None else 3 if metrics.labels else 2
    return TextTable(header[:width], [row[:width] for row in rows])


def by_label(metrics: Metrics) -> TextTable:
    rows = [
        [str(each.label), f"{each.texts:,}", *map(percent, (each.precision, each.recall, each.f1))]
        for each in metrics.labels
    ]
    return TextTable(["label", "texts", "precision", "recall", "F1"], rows)


def by_group(metrics: Metrics) -> TextTable:
    rows = [[e.group, f"{e.texts:,}", percent(e.precision), percent(e.recall)] for e in metrics.groups]
    return TextTable(["group", "texts", "precision", "recall"], rows)


def automation(metrics: Metrics) -> TextTable:
    rows = [
        [
            f"{each.coverage:.0%}",
            percent(each.min_confidence),
            f"{each.errors:,} of {each.texts:,}",
            with_interval(each.error_rate, each.error_interval),
        ]
        for each in metrics.automation
    ]
    return TextTable(["automated", f"{confidence(metrics)} from", "wrong", "error rate (95% interval)"], rows)


def bounds(metrics: Metrics) -> TextTable:
    """A bound that is not supported is either beyond so few texts, or beyond these answers."""

    def lacking(max_error: float) -> str:
        needed = answers_needed(max_error) or 0
        return f"too few texts: needs {needed:,} or more" if metrics.texts < needed else "not supported"

    rows = [
        [f"{each.max_error:.0%}", percent(each.coverage) if each.coverage else lacking(each.max_error)]
        for each in metrics.supported_bounds
    ]
    return TextTable(["errors at most", "share automated"], rows)


def accepted_and_wrong(metrics: Metrics) -> tuple[int, int]:
    """How many answers do not abstain, and how many of those are wrong."""
    accepted = round((1 - metrics.abstention_rate) * metrics.texts)
    return accepted, round((metrics.accepted_error or 0) * accepted)


def accepted_errors(metrics: Metrics) -> str:
    """Of the answers that do not abstain, as the classifier is set."""
    if metrics.accepted_error is None:
        return "every answer abstains"
    accepted, errors = accepted_and_wrong(metrics)
    share = f"{metrics.accepted_error:.1%} {interval_note(wilson(errors, accepted))}"
    return f"wrong in {errors:,} of {counted(accepted, 'accepted answer')}, or {share}"


def others_right(metrics: Metrics) -> str:
    share = metrics.in_scope_accuracy
    return "" if share is None else f", of which {percent(share)} get their label"


def outcomes(metrics: Metrics) -> dict[str, str]:
    found = {}
    if metrics.groups:
        found["Groups"] = f"{percent(metrics.group_accuracy)} of texts get the right group"
    if pairs_to_merge := [f"{each.labels[0]!r} and {each.labels[1]!r}" for each in metrics.merges[:5]]:
        found["Often confused, so perhaps one label"] = "; ".join(pairs_to_merge)
    if metrics.abstention_rate:
        found["Abstention"] = f"{percent(metrics.abstention_rate)} of texts; {accepted_errors(metrics)}"
    if supported := [each for each in metrics.supported_bounds if each.coverage]:
        pairs = (f"{each.coverage:.1%} with at most {each.max_error:.0%} errors" for each in supported)
        found["At 90% confidence"] = f"these texts support automating {', or '.join(pairs)}"
    if count := metrics.out_of_scope_texts:
        found["Fits no label"] = (
            f"{counted(count, 'text')}, of which {percent(metrics.out_of_scope_recall)} abstain. "
            f"{ABSTAINING_COUNTS}{others_right(metrics)}"
        )
    if count := metrics.overlap:
        found["Overlap"] = f"{count:,} texts are examples or measured rows, which flatters these metrics"
    return found


def internals(metrics: Metrics, fitted: Fitted) -> dict[str, str]:
    found = {}
    if fitted.known_llm and metrics.skip_rate:
        found["Fast lane"] = f"{percent(metrics.skip_rate)} of texts, with no model call"
    if has_gate(metrics, fitted):
        found["Gate"] = f"{percent(metrics.trigger_rate)} of texts triggered"
        if metrics.gate_auroc is not None:
            found["Gate"] += (
                f", with {percent(metrics.error_coverage)} of first-pass errors; "
                f"AUROC {metrics.gate_auroc:.3f} on {counted(asked(metrics), 'text')}"
            )
    if metrics.trigger_rate:
        found["Reflection"] = f"fixed {counted(metrics.fixed, 'answer')} and broke {metrics.broken:,}"
    found[confidence(metrics).capitalize()] = f"ECE {metrics.ece:.3f}, Brier score {metrics.brier:.3f}"
    if (auroc := metrics.out_of_scope_auroc) is not None:
        found["Unknown labels"] = f"confidence tells their rows from the rest at AUROC {auroc:.3f}"
    costs = [f"{metrics.tokens_per_text:.0f} tokens a text"] if fitted.model.llm else []
    costs += [f"{metrics.texts_per_second:.1f} texts a second"] if metrics.texts_per_second else []
    return found | ({"Cost": ", ".join(costs)} if costs else {})


def in_words(metrics: Metrics, fitted: Fitted) -> list[TextTable | str]:
    tables = [
        each
        for each in (by_label(metrics), by_group(metrics), automation(metrics), stages(metrics))
        if each.rows
    ]
    facts = outcomes(metrics) | internals(metrics, fitted)
    lines = [f"{name}: {fact}." for name, fact in facts.items()]
    return [*(part for table in tables for part in (table, "")), *lines]

"""What the report leads with: the headline figures, what limits them, and the confusion matrix."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ucpof.data.counting import ABSTAINING_COUNTS
from ucpof.data.labels import Label, as_label
from ucpof.data.prediction import UNCALIBRATED
from ucpof.evaluation.metrics import LabelMetrics, Metrics, ResultArrays
from ucpof.evaluation.report.wording import accepted_and_wrong, counted, interval_note, others_right, percent
from ucpof.evaluation.results import Results
from ucpof.scoring.metrics import wilson
from ucpof.training.fitted import Fitted

MAX_MATRIX_LABELS = 16
# Under this many texts, the interval of an accuracy can be over 20 points wide.
_FEW_TEXTS = 100
_USUAL_MAX_ERROR = 0.05


class Headline(NamedTuple):
    name: str
    value: str
    detail: str


def headlines(metrics: Metrics, fitted: Fitted) -> list[Headline]:
    right = f"{round(metrics.accuracy * metrics.texts):,} of {counted(metrics.texts, 'text')} right"
    name = "Accuracy" if metrics.micro_f1 is None else "All labels right"
    found = [Headline(name, percent(metrics.accuracy), f"{right} {interval_note(metrics.accuracy_interval)}")]
    if metrics.abstention_rate or fitted.model.calibration.abstention:
        found += _as_it_is_set(metrics, fitted.error_guarantee)
    if supported := [each for each in metrics.supported_bounds if each.coverage]:
        best = min(supported, key=lambda each: abs(each.max_error - _USUAL_MAX_ERROR))
        value = f"{best.coverage:.0%} at {best.max_error:.0%}"
        detail = "the share that can be automated, and the most errors in it, at 90% confidence"
        found.append(Headline(f"What {metrics.texts:,} texts support", value, detail))
    elif len(found) == 1 and metrics.automation:
        half = min(metrics.automation, key=lambda each: abs(each.coverage - 0.5))
        detail = f"{half.errors:,} of {counted(half.texts, 'answer')} {interval_note(half.error_interval)}"
        name = f"Errors if {half.coverage:.0%} is automated"
        found.append(Headline(name, percent(half.error_rate), detail))
    if count := metrics.out_of_scope_texts:
        caught = f"{round((metrics.out_of_scope_recall or 0) * count):,} of {count:,}"
        found.append(
            Headline(
                "Texts that fit no label", caught, f"abstain. {ABSTAINING_COUNTS}{others_right(metrics)}."
            )
        )
    if interval := metrics.micro_f1_interval:
        detail = f"over all labels of all texts {interval_note(interval)}"
        found.insert(0, Headline("Micro-F1", percent(metrics.micro_f1), detail))
    return found


def _as_it_is_set(metrics: Metrics, guarantee: float | None) -> Iterator[Headline]:
    """The share that is automated means little without its errors, so both are equally large."""
    accepted, errors = accepted_and_wrong(metrics)
    detail = f"{accepted:,} of {counted(metrics.texts, 'answer')} accepted"
    yield Headline("Automated as it is set", percent(1 - metrics.abstention_rate), detail)
    if accepted:
        detail = f"{errors:,} of {accepted:,} {interval_note(wilson(errors, accepted))}"
        detail += f"; the guarantee is {guarantee * 100:g}%" if guarantee else ""
        yield Headline("Wrong among the automated", percent(metrics.accepted_error), detail)


def caveats(answers: Results, metrics: Metrics) -> list[str]:
    found, texts = [], counted(metrics.texts, "text")
    if answers.replayed:
        found.append(
            "These are the traces that the classifier was tuned on, so the figures may flatter it. "
            "Evaluate it on other labelled texts before you rely on them."
        )
    if metrics.overlap:
        found.append(
            f"The classifier has met {metrics.overlap:,} of the {texts} as examples "
            "or traces, so the figures flatter it."
        )
    if not metrics.calibrated:
        found.append(UNCALIBRATED)
    if metrics.texts < _FEW_TEXTS:
        found.append(f"With only {texts}, the figures are rough. Go by the intervals.")
    return found


class LabelRow(NamedTuple):
    """A label's figures, and the wrong answer that its texts get most often, with its count."""

    metrics: LabelMetrics
    mistaken_for: tuple[Label, int] | None


def label_rows(columns: ResultArrays, metrics: Metrics) -> list[LabelRow]:
    """The weakest first. A label that no text has cannot be judged, and comes last."""
    worst: dict[Label, tuple[Label, int]] = {}
    for (true, answered), count in columns.confusions.most_common():
        worst.setdefault(as_label(columns.labels[true]), (as_label(columns.labels[answered]), count))
    ordered = sorted(metrics.labels, key=lambda each: not each.texts)
    return [LabelRow(each, worst.get(each.label)) for each in ordered]


@dataclass(frozen=True)
class Matrix:
    """`counts` has a row for each true label, and a column for each answer.

    Where labels are `left_out`, a last column has the answers among those.
    """

    labels: list[Label]
    counts: list[list[int]]
    left_out: int

    @classmethod
    def of(cls, columns: ResultArrays) -> "Matrix":
        """Of many labels, it takes those of the most confused pairs, which then stand side by side."""
        pairs = Counter(zip(columns.truth.tolist(), columns.final.tolist(), strict=True))
        shown = seen = sorted({at for pair in pairs for at in pair})
        if len(seen) > MAX_MATRIX_LABELS:
            confused = (at for pair, _ in columns.confusions.most_common() for at in pair)
            shown = list(dict.fromkeys(confused))[:MAX_MATRIX_LABELS]
        counts = [[pairs[true, answered] for answered in shown] for true in shown]
        if left_out := len(seen) - len(shown):
            for true, row in zip(shown, counts, strict=True):
                row.append(int((columns.truth == true).sum()) - sum(row))
        return cls([as_label(columns.labels[at]) for at in shown], counts, left_out)

    @property
    def numbered(self) -> bool:
        """Whether the names are too many or too long to head the columns."""
        return sum(max(len(str(label)), 6) for label in self.labels) > 70

"""What classifying one text returns."""

from dataclasses import dataclass
from typing import Any, Literal

from ucpof.data.labels import Label, Target, label_set

Reason = Literal["fits_no_label", "unsure", "unreadable"]

UNCALIBRATED = (
    "The confidence is uncalibrated: too few labelled rows were measured, so it may be far from the chance "
    "of being right. Add examples or validation rows, and refit."
)


@dataclass(frozen=True)
class Neighbor:
    """An example that reflection showed to the model, with its cosine similarity to the text.

    In multi-label it has `labels`, and `label` is those as one text.
    """

    text: str
    label: Label
    similarity: float
    labels: tuple[Label, ...] | None = None

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values."""
        return _plain(vars(self))


@dataclass(frozen=True)
class Prediction:
    """The answer for one text. `label` is the best guess even where `abstained` is true.

    That is `NO_LABEL` where the text most likely fits none. A classifier that has learnt from such texts
    has it among its `probabilities`.

    `uncertainty` is None for a text that took the fast lane. Only a multi-label classifier gives `labels`,
    the likeliest first. `label` is then the one likeliest, and `confidence` is that of the whole set.
    An empty set has `NO_LABEL`, and is an answer like any other.

    Unless it is `calibrated`, the confidence only ranks answers, and is no chance of being right.

    Where labels have groups, `group` is that of `label`, and `group_confidence` the probability that the text
    belongs to it under any of its labels. What has no group counts as one more, with the name None.
    """

    label: Label
    confidence: float
    probabilities: dict[Label, float]
    uncertainty: float | None
    reflected: bool
    first_label: Label
    neighbors: tuple[Neighbor, ...]
    abstained: bool
    truncated: bool
    tokens: int
    labels: tuple[Label, ...] | None = None
    abstention_reason: Reason | None = None
    calibrated: bool = True
    group: str | None = None
    group_confidence: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values. JSON keys are strings, so those of `probabilities` are."""
        absent = ("group", "group_confidence") * (self.group_confidence is None)
        return _plain({name: value for name, value in vars(self).items() if name not in absent}) | {
            "probabilities": {str(label): p for label, p in self.probabilities.items()},
            "neighbors": [neighbor.to_dict() for neighbor in self.neighbors],
        }


def answer_of(prediction: Prediction) -> Target:
    """What is compared with the truth."""
    return prediction.label if prediction.labels is None else label_set(prediction.labels)


def confidence_name(calibrated: bool) -> str:
    return "confidence" if calibrated else "uncalibrated confidence"


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    plain = {name: value for name, value in fields.items() if name != "labels"}
    return plain if fields["labels"] is None else plain | {"labels": list(fields["labels"])}

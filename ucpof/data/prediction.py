"""What classifying one text returns."""

from dataclasses import asdict, dataclass
from typing import Any

from ucpof.data.labels import Label


@dataclass(frozen=True)
class Neighbor:
    """An example that reflection showed to the model, with its cosine similarity to the text."""

    text: str
    label: Label
    similarity: float


@dataclass(frozen=True)
class Prediction:
    """The answer for one text. `label` is the best guess even where `abstained` is true.

    `uncertainty` is None for a text that took the fast lane.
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

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values. JSON keys are strings, so those of `probabilities` are."""
        return vars(self) | {
            "probabilities": {str(label): p for label, p in self.probabilities.items()},
            "neighbors": [asdict(neighbor) for neighbor in self.neighbors],
        }

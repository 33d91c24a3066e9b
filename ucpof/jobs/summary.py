"""What a finished job reports, and whether its texts behave as those that fitting saw."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from ucpof.data.labels import NO_LABEL
from ucpof.data.prediction import UNCALIBRATED
from ucpof.jobs.answers import AnswerFields
from ucpof.tables.names import PREDICTED_LABEL, PREDICTED_LABELS
from ucpof.training.fitted import ExpectedRates

SHOWN_LABELS = 20
SHOWN_ERRORS = 5

# A rate is far from another where the gap is both large enough to matter and too large for chance.
FAR_GAP = 0.1
FAR_STANDARD_ERRORS = 3


@dataclass
class Summary:
    """`texts` counts distinct texts, and everything else counts rows. `labels` has only accepted answers.

    Choices are not counted `by_label`. `reasons` are those of the answers that abstained.
    """

    texts: int
    by_label: bool = True
    answered: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    reflected: int = 0
    abstained: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    uncalibrated: bool = False
    truncated: int = 0
    errors: int = 0
    first_errors: list[str] = field(default_factory=list)

    def count(self, answer: AnswerFields) -> None:
        if "error" in answer:
            self.errors += 1
            if len(self.first_errors) < SHOWN_ERRORS:
                self.first_errors.append(answer["error"])
            return
        self.answered += 1
        self.uncalibrated |= answer.get("calibrated") is False
        if answer["abstained"]:  # A job that an earlier release began has answers without a reason.
            self.reasons.update(filter(None, [answer.get("abstention_reason")]))
        elif self.by_label:
            self.labels.update(
                map(str, answer.get(PREDICTED_LABELS, [answer[PREDICTED_LABEL]]) or [NO_LABEL])
            )
        self.reflected += answer["reflected"]
        self.abstained += answer["abstained"]
        self.truncated += answer["truncated"]

    def lines(self) -> Iterator[str]:
        answered = self.answered
        shown = [
            (f"  {' '.join(label.split())[:60]}", n) for label, n in self.labels.most_common(SHOWN_LABELS)
        ]
        if others := self.labels.total() - sum(n for _, n in shown):
            shown.append((f"  ({len(self.labels) - SHOWN_LABELS:,} other labels)", others))
        shares = [
            ("Accepted", answered - self.abstained),
            *shown,
            ("Abstained", self.abstained),
            *((f"  {reason.replace('_', ' ')}", n) for reason, n in self.reasons.most_common()),
            ("Reflected (trigger rate)", self.reflected),
            ("Truncated", self.truncated),
        ]
        width = max(len(name) for name, _ in shares)
        yield f"{'Rows':<{width}} {answered + self.errors:>9,}"
        yield f"{'Distinct texts':<{width}} {self.texts:>9,}"
        yield f"{'Answered':<{width}} {answered:>9,}"
        for name, count in shares:
            yield f"{name:<{width}} {count:>9,} {count / max(answered, 1):>7.1%}"
        yield f"{'Errors':<{width}} {self.errors:>9,}"
        yield from (f"  {error}" for error in self.first_errors)

    def warnings(self, expected_rates: ExpectedRates | None) -> Iterator[str]:
        answered = self.answered
        if self.uncalibrated:
            yield UNCALIBRATED
        if expected_rates is None or not answered:
            return
        for name, seen, expected in (
            ("trigger rate", self.reflected / answered, expected_rates.trigger_rate),
            ("abstention rate", self.abstained / answered, expected_rates.abstention_rate),
        ):
            if _is_far(seen, min(answered, self.texts), expected, expected_rates.texts):
                yield (
                    f"Warning: the {name} is {seen:.0%}, where fitting saw {expected:.0%}. These texts may "
                    "be unlike the examples. Check some answers, and add examples from this input."
                )


def _is_far(rate: float, count: int, other_rate: float, other_count: int) -> bool:
    """The two-proportion test: the gap's standard error is sqrt(p(1 − p)(1/n₁ + 1/n₂)), with p pooled."""
    pooled = (rate * count + other_rate * other_count) / (count + other_count)
    error = math.sqrt(pooled * (1 - pooled) * (1 / count + 1 / max(other_count, 1)))
    return abs(rate - other_rate) > max(FAR_GAP, FAR_STANDARD_ERRORS * error)

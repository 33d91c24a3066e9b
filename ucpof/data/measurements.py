"""What the two passes measure for one text. Labels appear as positions in the classifier's label list."""

from dataclasses import dataclass, field, fields

from ucpof.data.labels import Label
from ucpof.data.prediction import Neighbor
from ucpof.scoring.logprobs import LabelLogprobs

# The centroid similarity of a text that the student answers, which has no embedding. It passes any threshold.
NOT_EMBEDDED = 2.0


@dataclass(frozen=True)
class StudentResult:
    """`sureness` is 1 - p₂/p₁ of the two likeliest classes, or 0 for a text too long for the student."""

    prior: tuple[float, ...]
    sureness: float
    truncated: bool


@dataclass(frozen=True)
class HeadResult:
    """What is known of a text without the language model.

    `prior` covers all labels, and what it leaves of 1 is the probability of fitting none. An `unreadable`
    text abstains, however sure its answer is.
    """

    prior: tuple[float, ...]
    centroid_similarity: float
    truncated: bool
    unreadable: bool = field(default=False, kw_only=True)
    student: StudentResult | None = field(default=None, kw_only=True)

    def served(self, threshold: float | None) -> "HeadResult":
        """The student's result, where that reaches its `threshold`."""
        if threshold is None or not self.student or self.student.sureness < threshold:
            return self
        return HeadResult(
            self.student.prior, NOT_EMBEDDED, self.student.truncated, unreadable=self.unreadable
        )

    def alone(self) -> "HeadResult":
        """Without what a subclass adds."""
        return HeadResult(**{each.name: getattr(self, each.name) for each in fields(HeadResult)})


@dataclass(frozen=True)
class FirstPass(HeadResult):
    """`logprobs` follows the order of `shortlist`.

    A multiple-choice row's labels are its `choices`, and `probes` has their scores for the probe texts.
    """

    shortlist: tuple[int, ...]
    logprobs: LabelLogprobs
    choices: tuple[Label, ...] = ()
    probes: tuple[LabelLogprobs, ...] = ()


@dataclass(frozen=True)
class Reflection:
    """`added` are the neighbors' labels that the shortlist lacked, and `added_logprobs` their first pass.

    `logprobs` and `content_free` follow the order of the shortlist and then `added`.
    """

    neighbors: tuple[Neighbor, ...]
    added: tuple[int, ...]
    added_logprobs: LabelLogprobs | None
    logprobs: LabelLogprobs
    content_free: tuple[LabelLogprobs, ...]


@dataclass(frozen=True)
class Trace:
    """Both passes for one labelled row. `reflection` is None where there is nothing to retrieve.

    Without a language model, `first` is a bare `HeadResult`. `label` is -1 for a text that fits none,
    and in multi-label a bit mask. An export has the `hash` of a text that it left out.
    """

    text: str
    label: int
    first: FirstPass | HeadResult
    reflection: Reflection | None
    hash: str = ""

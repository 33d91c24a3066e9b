"""What the two passes measure for one text. Labels appear as positions in the classifier's label list."""

from dataclasses import dataclass

from ucpof.data.labels import Label
from ucpof.data.prediction import Neighbor
from ucpof.scoring.logprobs import LabelLogprobs


@dataclass(frozen=True)
class PriorResult:
    """What is known of a text without the model. `prior` covers all labels."""

    prior: tuple[float, ...]
    familiarity: float
    truncated: bool


@dataclass(frozen=True)
class FirstPass(PriorResult):
    """`reading` follows the order of `shortlist`.

    A multiple-choice row's labels are its `choices`, and `probes` has their readings for the probe texts.
    """

    shortlist: tuple[int, ...]
    reading: LabelLogprobs
    choices: tuple[Label, ...] = ()
    probes: tuple[LabelLogprobs, ...] = ()


@dataclass(frozen=True)
class Reflection:
    """`added` are the neighbors' labels that the shortlist lacked, and `added_reading` their first pass.

    `reading` and `content_free` follow the order of the shortlist and then `added`.
    """

    neighbors: tuple[Neighbor, ...]
    added: tuple[int, ...]
    added_reading: LabelLogprobs | None
    reading: LabelLogprobs
    content_free: tuple[LabelLogprobs, ...]


@dataclass(frozen=True)
class Trace:
    """Both passes for one labelled text. `reflection` is None where there is nothing to retrieve."""

    text: str
    label: int
    first: FirstPass
    reflection: Reflection | None
